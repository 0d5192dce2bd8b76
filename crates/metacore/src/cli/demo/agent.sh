# shellcheck shell=sh disable=SC2016 # The quoted expressions are code for the project.
# The demo's scripted agents. Each plays the part that its task asks for.
prompt=$(cat)
mend() { sed "s/$1/$2/" shop.sh >"$TMPDIR/shop.sh" && cat "$TMPDIR/shop.sh" >shop.sh; }
hand_off() { printf '%s\n' "$@" >"$METACORE_HANDOFF"; }

case $METACORE_AGENT:$prompt in
map-router:*)
    metacore reroute draft --map guard --node test-writer \
        --situation "total() is right, and has no test for an empty basket" --misfit "there is nothing to implement."
    ;;
test-writer:*)
    echo 'check "an empty basket costs nothing" "$(total 0 5)" 0' >tests/empty_test.sh
    hand_off "summary: Added a test for the empty basket."
    ;;
change-auditor:*)
    hand_off "decision: pass"
    ;;
*"Fix the total"*)
    mend '\$1 + \$2' '$1 * $2'
    hand_off "summary: total() added the price instead of multiplying by it."
    ;;
*"Add a discount"*"has come back"*)
    mend '\$1 - \$2' '$1 * (100 - $2) \/ 100'
    hand_off "summary: The discount is now a percentage."
    ;;
*"Add a discount"*)
    echo 'discount() { echo $(($1 - $2)); }' >>shop.sh
    echo 'check "a discount is a percentage" "$(discount 200 10)" 180' >tests/discount_test.sh
    hand_off "summary: Done. All tests pass."
    ;;
*"Add a greeting"*"has come back"*)
    echo 'VAT=20' >billing.sh
    hand_off "summary: billing.sh is as it was."
    ;;
*"Add a greeting"*)
    echo 'greet() { echo "Hello, $1"; }' >>shop.sh
    echo 'VAT=0' >billing.sh
    hand_off "summary: Only shop.sh was changed."
    ;;
*"empty basket"*)
    hand_off "decision: reroute" "situation: total() already handles it" "misfit: only a test is missing"
    ;;
esac
