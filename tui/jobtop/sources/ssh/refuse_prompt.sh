#!/bin/sh
# The askpass program of a login that must not prompt. BatchMode does not reach the ssh of a jump host.
# It ends the ssh that asks. If it only failed, that ssh would try an empty password, and so might lock the account.
echo "a prompt needs an answer" >&2
kill "$PPID"
exit 1
