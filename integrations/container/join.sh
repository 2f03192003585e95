# Each login shell joins the service. They all share the token's one task.
if [ -z "${ESCROW_REMOTE:-}" ]; then
	escrow_setup=$(git-escrow join --insecure-http "$ESCROW_SERVICE") && eval "$escrow_setup"
	unset escrow_setup
fi
