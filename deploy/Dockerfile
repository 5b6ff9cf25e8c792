# The three programs, both entrypoints and the plugin for OpenClaw. By default it runs the monitor.
# No image is published; build one from the top of a clone:
#
#   docker build -f deploy/Dockerfile --build-arg VERSION="$(git describe --tags --always)" -t lubdub:local .

FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/lubdub-go/lubdub/internal/app/cli.version=$VERSION" -o /out/ ./cmd/...
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH scripts/licenses.sh >/THIRD_PARTY_LICENSES.txt

# Alpine has the certificate authorities, a shell for checks and commands, and wget for the health check.
FROM alpine:3.22
RUN adduser -D -u 10001 lubdub && install -d -o lubdub -g lubdub /var/lib/lubdub
COPY --from=build /out/ /usr/local/bin/
COPY --from=build /THIRD_PARTY_LICENSES.txt /usr/local/share/lubdub/
COPY deploy/entrypoint.sh deploy/entrypoint-wrapper.sh /usr/local/bin/
COPY integrations/openclaw /usr/local/share/lubdub/integrations/openclaw
COPY integrations/claude-code /usr/local/share/lubdub/integrations/claude-code
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# Without NEO4J_URI, the embedded store is in /var/lib/lubdub.
ENV XDG_STATE_HOME=/var/lib
# Locks tell a restarted agent that its predecessor is gone, so they must not be on a tmpfs.
ENV LUBDUB_LOCK_DIR=/var/lib/lubdub
EXPOSE 8000

# Not the monitor's /healthz: that fails while the store is away, which no restart would cure.
# Replace it in a container that runs no monitor, as compose.yaml does.
HEALTHCHECK --interval=30s --timeout=10s --start-period=10s \
    CMD ["wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:8000/openapi.json"]

# Listening beyond loopback needs LUBDUB_TOKEN.
CMD ["lubdub", "monitor", "--listen", "0.0.0.0:8000"]
