# Completion for jobtop in fish. Save it as ~/.config/fish/completions/jobtop.fish
function _jobtop_completion
    set -l line (commandline --current-process --cut-at-cursor | string collect)
    set -l typed
    for answer in (env COMP_LINE="$line" _JOBTOP_COMPLETE=line jobtop 2>/dev/null)
        set -l fields (string split \t -- $answer)
        switch $fields[1]
            case typed
                set typed $fields[2]
            case word start
                printf '%s\t%s\n' $fields[2] $fields[3]
            case files
                set -l path (string sub --start (math (string length -- "$fields[2]") + 1) -- "$typed")
                printf '%s\n' "$fields[2]"(__fish_complete_path "$path")
        end
    end
end
complete --command jobtop --erase
complete --command jobtop --no-files --arguments '(_jobtop_completion)'
