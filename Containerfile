# podman build -t talaria .    (or: docker build -f Containerfile -t talaria .)
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock LICENSE ./
COPY crates crates
RUN cargo build --release --locked

FROM debian:bookworm-slim
# Certificates and time zones for Talaria; the rest for its commands, skills and plugins.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git python3 python3-venv tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 talaria \
    && install -d -o talaria -g talaria -m 700 /data \
    && mkdir -p /usr/local/share/talaria \
    && printf '%s\n' "a container image" "build the image again, and replace the container" "remove the container" \
        >/usr/local/share/talaria/managed-by
COPY --from=build /src/target/release/talaria /usr/local/bin/talaria
COPY LICENSE /usr/local/share/licenses/talaria/LICENSE

USER talaria
ENV TALARIA_HOME=/data LANG=C.UTF-8
VOLUME /data
WORKDIR /home/talaria
# tini reaps the processes that commands leave behind.
ENTRYPOINT ["tini", "--", "talaria"]
CMD ["gateway", "run"]
