# Completion for jobtop in bash. In ~/.bashrc: eval "$(jobtop completion bash)"
_jobtop_completion() {
    # bash replaces only $2, which is what follows the last : or = in the word.
    local kind text typed wants_files=
    COMPREPLY=()
    while IFS=$'\t' read -r kind text _; do
        case $kind in
            typed) typed=$text ;;
            word) COMPREPLY+=("$2${text:${#typed}}") ;;
            start) COMPREPLY+=("$2${text:${#typed}}"); compopt -o nospace 2>/dev/null ;;
            files) wants_files=1 ;;
        esac
    done <<< "$(COMP_LINE=${COMP_LINE:0:COMP_POINT} _JOBTOP_COMPLETE=line "${1/#\~\//$HOME/}" 2>/dev/null)"

    if [[ $wants_files && ${#COMPREPLY[@]} -gt 0 ]]; then
        while IFS= read -r text; do
            [[ $text && ($2 || $text != .*) ]] && COMPREPLY+=("$text")
        done <<< "$(compgen -f -- "$2")"
    elif [[ $wants_files ]]; then
        compopt -o default 2>/dev/null
    fi
    return 0
}
complete -F _jobtop_completion jobtop
