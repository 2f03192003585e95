umask 077
ESCROW_HOME=$(mktemp -d)
export ESCROW_HOME
trap 'rm -rf "$ESCROW_HOME"' EXIT
if ! command -v git-escrow > /dev/null; then
  git init --quiet "$ESCROW_HOME/source"
  git -C "$ESCROW_HOME/source" fetch --quiet --depth 1 "$ESCROW_SOURCE" "$ESCROW_VERSION"
  git -C "$ESCROW_HOME/source" checkout --quiet "$ESCROW_VERSION"
  CGO_ENABLED=0 GOTOOLCHAIN=auto go build -C "$ESCROW_HOME/source" -o "$ESCROW_HOME/bin/git-escrow" ./cmd/git-escrow
  PATH=$ESCROW_HOME/bin:$PATH
fi
printf '%s\n' "$ESCROW_SETTINGS" > "$ESCROW_HOME/config.toml"
printf '%s\n' "$ESCROW_TOKEN" > "$ESCROW_HOME/token"
if [ -n "$ESCROW_SIGNING_KEY" ]; then
  printf '%s\n' "$ESCROW_SIGNING_KEY" > "$ESCROW_HOME/key.pem"
else
  echo "escrow: ESCROW_SIGNING_KEY is not set, so nothing is attested, and a rebase needs a new review"
  printf '[attestations]\npush = false\n' >> "$ESCROW_HOME/config.toml"
fi
git-escrow pulls --report --commit "$ESCROW_COMMIT"
