#compdef jobtop
# Completion for jobtop in zsh. In ~/.zshrc, after compinit: eval "$(jobtop completion zsh)"
_jobtop_completion() {
    local answer prefix wants_files= matches_before=$compstate[nmatches]
    local typed_line="${words[1,CURRENT-1]} $QIPREFIX$PREFIX" program=${(Q)words[1]}
    local -a fields whole_words starts
    for answer in ${(f)"$(COMP_LINE=$typed_line _JOBTOP_COMPLETE=line ${program/#\~\//$HOME/} 2>/dev/null)"}; do
        fields=("${(@ps:\t:)answer}")
        case $fields[1] in
            word) whole_words+=("${fields[2]//:/\\:}${fields[3]:+:$fields[3]}") ;;
            start) starts+=("$fields[2]") ;;
            files) wants_files=1 prefix=$fields[2] ;;
        esac
    done

    _describe jobtop whole_words
    compadd -S '' -a starts
    if [[ -n $wants_files ]]; then
        compset -p $#prefix
        _files
    fi
    (( compstate[nmatches] > matches_before ))
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _jobtop_completion "$@"
else
    compdef _jobtop_completion jobtop
fi
