FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -buildvcs=false -ldflags='-s -w' -o /out/ ./cmd/shardwright ./cmd/shardwright-node

FROM scratch
# For a Temporal frontend that uses TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/shardwright /out/shardwright-node /
USER 65532:65532
ENTRYPOINT ["/shardwright"]
