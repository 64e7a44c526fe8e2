# Prefect 3: a flow run is a job, and a task run is a process of that job and an exchange.
# The definitions take the `event` of a message. The program itself is at the end.

def or_null: if . == "" then null else . end;
def id: .["prefect.resource.id"] | split(".")[2];
def name: .["prefect.resource.name"];
def related($role): .related[] | select(.["prefect.resource.role"] == $role);
def name_of($role): first(related($role) | name) // null;

def task: .payload.task_run;
def state_type: .resource["prefect.state-type"];
def state_name: .resource["prefect.state-name"];
def tries: .resource["prefect.run-count"] // 0 | tonumber;
def is_final: . == "COMPLETED" or . == "FAILED" or . == "CRASHED" or . == "CANCELLED";
def has_failed: state_type == "FAILED" or state_type == "CRASHED";
def reason:
  .resource["prefect.state-message"] // ""
  | ltrimstr("Flow run encountered an exception: ") | ltrimstr("Task run encountered an exception ")
  | or_null;

def labels: {
  flow: name_of("flow"),
  deployment: name_of("deployment"),
  work_pool: name_of("work-pool"),
  work_queue: name_of("work-queue"),
  tags: ([related("tag")["prefect.resource.id"] | ltrimstr("prefect.tag.")] | sort | join(",") | or_null)
};

# Any event that mentions a flow run names it. For one that began long ago, that may be all there is.
def job($run): {
  type: "job", ts: .occurred, id: ($run | id),
  name: ([name_of("flow"), ($run | name) | values] | join("/")), aliases: [$run | name | values],
  queue: name_of("work-pool"), labels: labels
};

def state: {
  SCHEDULED: "pending", PENDING: "pending", RUNNING: "running", CANCELLING: "running", PAUSED: "paused",
  COMPLETED: "completed", FAILED: "failed", CRASHED: "failed", CANCELLED: "cancelled"
}[state_type];

def state_change: {
  state: state, detail: (if (state_name // "" | ascii_downcase) == state then null else state_name end),
  reason: reason, ended: (if state_type | is_final then .occurred else null end),
  labels: {subflow: (if name_of("task-run") then "true" else null end), tries: (tries | tostring)}
}
+ if .payload.intended.from == null then {submitted: .occurred} else {} end
+ if state_type == "RUNNING" and tries == 1 then {started: .occurred} else {} end;

def of_task: {ts: .occurred, id: (.resource | id), job: (first(related("flow-run") | id) // null), labels: labels};

def process: of_task + {
  type: "process", name: (.resource | name), state: state_name, reason: reason,
  run_started: task.start_time, run_ended: (if state_type | is_final then task.end_time // .occurred else null end),
  work_done: (if state_type == "COMPLETED" then 1 else 0 end),
  work_error: (if has_failed then 1 else 0 end), failed: has_failed,
  work_retry: ([tries - 1, 0] | max)
} | select(.job);

def exchange:
  of_task + {type: "exchange", process: (.resource | id), name: (task.task_key // "task" | split("-")[0])}
  # A retry gives the same start again, which jobtop ignores. A rollback comes after the end, and is no second end.
  + if state_type == "RUNNING" then {life: "start", ts: (task.start_time // .occurred)}
    elif (state_type | is_final) and (.payload.intended.from | is_final | not) then {
      life: (if state_type == "COMPLETED" then "end" else "error" end), elapsed_s: task.total_run_time,
      warning: reason, details: (state_name + if tries > 1 then " on try \(tries)" else "" end)
    }
    else empty end;

if .type == "auth_success" then
  # The last 15 minutes come next. Giving the time first keeps their old times from setting the clock.
  {type: "source", ts: now, name: "prefect", words: {node: "worker", process: "task", queue: "pool"}}
else
  .event | objects
  | if .event == "prefect.flow-run.heartbeat" then job(.resource)
    elif .event == "prefect.worker.submitted-flow-run" then job(related("flow-run")) + {nodes: [.resource | name]}
    elif state_type == null then empty
    elif .event | startswith("prefect.flow-run.") then job(.resource) * state_change
    elif .event | startswith("prefect.task-run.") then process, exchange
    else empty end
end
