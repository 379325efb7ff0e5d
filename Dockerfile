# The same image that make release builds without a daemon: the manager and keelson-node, and nothing else.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH VERSION=unknown
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY api api
COPY controlplane controlplane
COPY internal internal
COPY webhooks webhooks
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -o /out/ \
    -ldflags "-s -w -X github.com/keelson/keelson/internal/cli/buildinfo.release=$VERSION" ./controlplane/cmd/manager ./controlplane/cmd/keelson-node

FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/manager"]
