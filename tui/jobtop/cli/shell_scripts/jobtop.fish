# Completion for jobtop in fish. Save it as ~/.config/fish/completions/jobtop.fish
function _jobtop_completion
    set -l line (commandline --current-process --cut-at-cursor | string collect)
    set -l token (commandline --current-token --cut-at-cursor)
    for answer in (env COMP_LINE="$line" _JOBTOP_COMPLETE=line jobtop 2>/dev/null)
        set -l fields (string split \t -- $answer)
        switch $fields[1]
            case word start
                printf '%s\t%s\n' $fields[2] $fields[3]
            case files
                set -l path (string sub --start (math (string length -- "$fields[2]") + 1) -- "$token")
                # For a command that it does not know, fish offers files, and understands ~ and variables in them.
                printf '%s\n' "$fields[2]"(complete --do-complete "_jobtop_files $path")
        end
    end
end
complete --command jobtop --erase
complete --command jobtop --no-files --arguments '(_jobtop_completion)'
