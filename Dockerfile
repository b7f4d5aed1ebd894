# Any image with Go on its PATH and CA certificates will do. Every RUN is in
# exec form, so it needs no shell.
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
ENV CGO_ENABLED=0
# The final stage cannot make a directory, so it copies this empty one.
WORKDIR /out/data
WORKDIR /src
COPY go.mod go.sum ./
RUN ["go", "mod", "download"]
COPY . .
# What `tarry version` prints. It goes by GOFLAGS, since the exec form expands no variables.
ARG VERSION=
ENV GOFLAGS="'-ldflags=-s -w -X main.version=${VERSION}'"
RUN ["go", "build", "-trimpath", "-o", "/out/tarry", "./cmd/tarry"]

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build /out/tarry /usr/local/bin/tarry
USER 65532:65532
# The default data directories are relative, so they land on the volume.
WORKDIR /data
VOLUME /data
# HTTP stays on loopback until TARRY_HTTP and TARRY_TOKEN are both set.
EXPOSE 8642
ENTRYPOINT ["/usr/local/bin/tarry"]
CMD ["run"]
