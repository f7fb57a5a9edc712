# sudo's PATH often lacks Go.
GO ?= $(shell command -v go 2>/dev/null || echo /usr/local/go/bin/go)
export PATH := $(dir $(GO)):$(PATH)
export CGO_ENABLED ?= 0

# gRPC's trace page runs templates, and a program that can do that keeps every unused method.
# Tests get the tag too, so that they share what is compiled.
export GOFLAGS += -tags=grpcnotrace

LINTER := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
LINT = $(or $(GOLANGCI_LINT),$(CURDIR)/bin/golangci-lint)
# Cached findings hold absolute paths. Those of another checkout would match none of the exclusions.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

# After `sudo make`, the user's own builds must still be able to replace what is in bin.
GIVE_BACK = @[ -z "$$SUDO_UID" ] || [ "$$(id -u)" != 0 ] || chown -hR "$$SUDO_UID:$$SUDO_GID" bin

# Once, ahead of the packages that would each build it.
BUILD_ETCD = CGO_ENABLED=0 $(GO) -C internal/testetcd/program tool -n go.etcd.io/etcd/server/v3 >/dev/null

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
SEEDS ?= 10000
FAULTS ?= 200

.PHONY: build up test test-ui test-conformance test-containerd test-v2 soak bench dist lint cross clean

## build: bin/proa and bin/proa-kubectl
build:
	$(GO) build -o bin/ ./cmd/...
	$(GIVE_BACK)

## up: build, get a container runtime if there is none, and start. ARGS go to `proa up`.
up: build
	@scripts/ensure-runtime bin/proa
	@bin/proa up $(ARGS)

## test: every test that this user can run, or those of PACKAGES. RACE=1 adds the race detector, which needs a C compiler.
test:
	$(GO) build -o bin/ ./cmd/proa
	$(GIVE_BACK)
	@scripts/ensure-runtime bin/proa
	$(BUILD_ETCD)
	$(if $(RACE),CGO_ENABLED=1) $(GO) test $(if $(RACE),-race) $(or $(PACKAGES),./...)
	@scripts/left-out

## test-ui: the web page's types, its bundle, and its tests in a browser. They need Node.js, and chromium on PATH.
test-ui:
	$(GO) build -o bin/ ./cmd/proa
	$(GIVE_BACK)
	cd test/ui && npm ci --ignore-scripts --no-audit --no-fund && npm run -s types && npm run -s bundle -- --check && npm -s test

## test-conformance: Gateway API's conformance suite, as root
test-conformance:
	$(GO) -C test/conformance mod download
	CI=true $(GO) -C test/conformance test -count=1 $(ARGS) .

## test-containerd: the real-node tests on containerd, as root. They need it and the CNI plugins installed.
test-containerd:
	CI=true PROA_TEST_RUNTIME=containerd $(GO) test -count=1 $(ARGS) ./test/real

## test-v2: the real-node tests on cgroup v2 and systemd, under qemu. See test/v2/run for PACKAGES and RUN.
test-v2:
	test/v2/run

## soak: SEEDS simulated clusters, and then, as root, FAULTS faults on real processes. See docs/reliability.md.
soak:
	$(GO) test -count=1 -timeout 0 ./test/simulation -seeds $(SEEDS)
	CI=true $(GO) test -v -timeout 0 ./test/real -run 'Outlives?Faults' -faults $(FAULTS)

## bench: the speed table. ARGS go to the benchmark; see docs/performance.md.
bench:
	$(GO) build -o bin/ ./cmd/proa ./bench
	$(GIVE_BACK)
	@scripts/ensure-runtime bin/proa
	bin/bench -proa bin/proa $(ARGS)

## dist: archives, Debian packages and their checksums, for PLATFORMS
dist:
	scripts/dist $(PLATFORMS)

## lint: go vet and golangci-lint, which is built unless GOLANGCI_LINT names it
lint:
	$(GO) vet ./...
ifndef GOLANGCI_LINT
	GOBIN=$(CURDIR)/bin $(GO) install $(LINTER)
	$(GIVE_BACK)
endif
	$(LINT) run
	cd test/conformance && $(GO) vet ./... && $(LINT) run

## cross: check Proa's types for macOS, Windows and Arm
cross:
	$(GO) run ./internal/typecheck ./cmd/proa darwin/arm64 windows/amd64 linux/arm64

clean:
	rm -rf bin dist
