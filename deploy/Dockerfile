# From the project's root: docker build --file deploy/Dockerfile --tag kynomesh:dev .
FROM rust:1.95-bookworm AS build
COPY . /source
RUN make --directory /source production

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/production/kynomesh /bin/kynomesh
USER 65532:65532
ENTRYPOINT ["/bin/kynomesh"]
