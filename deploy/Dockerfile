# From the project's root: docker build --file deploy/Dockerfile --tag kynomesh:dev .
FROM rust:1.95-bookworm AS build
COPY . /source
RUN make --directory /source production
# Only the controller's group can read it, for its profiler. The kernel closes a process that cannot
# read its own program to all others, and so an agent that sees its broker cannot reach the keys.
RUN chmod 0151 /source/target/production/kynomesh

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=0:65533 /source/target/production/kynomesh /bin/kynomesh
USER 65532:65532
ENTRYPOINT ["/bin/kynomesh"]
