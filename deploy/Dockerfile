# From the project's root: docker build --file deploy/Dockerfile --tag kynomesh:dev .
#
# It compiles twice, and between the two runs the benchmark's loads on two cores for a profile.
# `--build-arg BUILD=production` takes under half as long, and gives a broker that needs more CPU.
ARG BUILD=profile-guided

FROM rust:1.95-bookworm AS build
ARG BUILD
RUN apt-get update && apt-get install --yes --no-install-recommends nghttp2-client && rustup component add llvm-tools
COPY . /source
WORKDIR /source
RUN make "$BUILD" LLVM_PROFDATA="$(rustc --print target-libdir)/../bin/llvm-profdata" && cp "target/$BUILD/kynomesh" /
# Only the controller's group can read it, for its profiler. The kernel closes a process that cannot
# read its own program to all others, and so an agent that sees its broker cannot reach the keys.
RUN chmod 0151 /kynomesh

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=0:65533 /kynomesh /bin/kynomesh
USER 65532:65532
ENTRYPOINT ["/bin/kynomesh"]
