# Two images: the service, and a start for an agent's. The context is the top of git-escrow's repository.
FROM golang:1.26 AS build
WORKDIR /source
COPY . .
RUN CGO_ENABLED=0 go build -o /git-escrow ./cmd/git-escrow

FROM debian:13-slim AS base
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git git-lfs \
 && useradd --create-home --shell /bin/bash escrow
COPY --from=build /git-escrow /usr/local/bin/

FROM base AS service
RUN apt-get install -y --no-install-recommends curl openssh-client \
 && install -d -o escrow -m 700 /state
ENV ESCROW_HOME=/state
USER escrow
ENTRYPOINT ["git-escrow"]

FROM base AS agent
# Add your agent and your toolchains here.
RUN apt-get install -y --no-install-recommends curl gh \
 && install -d -o escrow /work
COPY integrations/container/join.sh /etc/profile.d/escrow.sh
USER escrow
WORKDIR /work
CMD ["bash", "--login"]
