# `make help` lists the targets. docs/sandbox.md explains the sandbox.

export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# The sandbox gets an image for each version; 8.0.33 and 9.6.0 are also on conda-forge.
# The first one also serves the tests that run mysqld on the host.
MYSQL_VERSIONS := 8.4.2
# RUN filters chaos scenarios and benchmarks, as in `go test -run`.
RUN ?= .

INSTALL := test/sandbox/install.sh
mysql = $(INSTALL) conda mysql-$(1) 'mysql-server=$(1) mysql-client=$(1)'
# Without version control stamps, a program's bytes, and so its image tag, change only with its code.
GO_BUILD := go build -buildvcs=false -ldflags='-s -w'
GO_TEST_IN_SANDBOX := go test -exec "'$(CURDIR)/bin/sandbox' exec" -count=1 -p 1 -v
LINT_TAGS := mysql,e2e,chaos,bench

# Runs a command with the sandbox up, and takes the sandbox down only if it was down before.
define with_sandbox
	@bin/sandbox status >/dev/null 2>&1 || { trap 'bin/sandbox down' EXIT; trap 'exit 130' INT TERM; }; \
	$(MAKE) --no-print-directory up && $(1)
endef

.NOTPARALLEL:
.PHONY: help demo up down build generate lint test chaos bench bench-gateway compose-smoke
.PHONY: tools drivers sandbox-tools lint-tools generate-tools kube-clients bin/sandbox

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

demo: ## Bring everything up, create a cluster, load it and scale it out
	@if [ "$$(uname)" = Linux ] && $(MAKE) --no-print-directory bin/sandbox && bin/sandbox check; then \
		$(GO_BUILD) -o bin/ ./test/demo && $(MAKE) --no-print-directory up && bin/sandbox exec bin/demo && \
		echo && bin/sandbox forward default/shop >/dev/null && bin/sandbox status; \
	else \
		echo "The sandbox cannot run here, so the demo uses kind."; \
		$(MAKE) --no-print-directory build && test/sandbox/kind.sh demo; \
	fi

up: bin/sandbox sandbox-tools build ## Start or update the sandbox: Kubernetes, Temporal and the chart
	@bin/sandbox up $(MYSQL_VERSIONS)

down: ## Stop the sandbox and delete its data
	@if [ -d .sandbox/kind ]; then test/sandbox/kind.sh down; fi
	@if [ -d .sandbox/state ]; then { [ -x bin/sandbox ] || $(MAKE) bin/sandbox; } && bin/sandbox down; fi

build: ## Build shardwright and shardwright-node into bin/
	$(GO_BUILD) -o bin/ ./cmd/shardwright ./cmd/shardwright-node

bin/sandbox:
	@$(GO_BUILD) -o bin/ ./test/sandbox ./test/sandbox/pause

generate: generate-tools ## Regenerate the deep-copy functions and the CRDs
	.tools/bin/controller-gen object crd paths=./k8s/api/... output:crd:dir=k8s/chart/crds

lint: lint-tools ## Run every static check
	.tools/bin/golangci-lint run ./...
	go vet -tags $(LINT_TAGS) ./...
	@# depguard sees only direct imports.
	@! go list -deps ./cmd/shardwright-node | grep -E '^(go.temporal.io|sigs.k8s.io/controller-runtime)' || \
		{ echo "shardwright-node must not depend on the packages above" >&2; exit 1; }
	.tools/bin/workflowcheck ./workflows/...
	test/sandbox/check-generated.sh
	.tools/bin/helm lint --quiet --strict k8s/chart
	.tools/bin/docker-compose config --quiet

test: tools drivers bin/sandbox ## Run the unit, MySQL and end-to-end tests
	go test -tags mysql ./...
	$(call with_sandbox,$(GO_TEST_IN_SANDBOX) -tags e2e -timeout 14m ./test/e2e/...)

chaos: bin/sandbox ## Run the long fault scenarios (RUN=pattern picks some)
	$(call with_sandbox,$(GO_TEST_IN_SANDBOX) -tags chaos -timeout 3h -run '$(value RUN)' ./test/chaos/...)

bench: bench-gateway bin/sandbox ## Run all benchmarks (RUN=pattern picks some)
	$(call with_sandbox,$(GO_TEST_IN_SANDBOX) -tags bench -timeout 2h -run '$(value RUN)' ./test/bench/...)

bench-gateway: tools ## Run the gateway benchmarks, which need no sandbox
	@$(INSTALL) deb haproxy haproxy haproxy
	go test -tags mysql,bench -count=1 -v -timeout 1h -run '$(value RUN)' ./test/gatewaybench/...

compose-smoke: kube-clients ## Check docker-compose.yml on a host with Docker and kind
	test/sandbox/compose-smoke.sh

# Every tool is pinned here. Add a line to `tools` for anything else that a test needs.

tools: ## Install the programs that tests run on the host into .tools/bin
	@$(call mysql,$(firstword $(MYSQL_VERSIONS))) mysqld mysql mysqldump
	@$(INSTALL) deb sysbench sysbench sysbench

drivers: ## Install the MySQL drivers of the compatibility suite
	@test/drivers/install.sh

sandbox-tools: tools kube-clients
	@$(foreach version,$(wordlist 2,99,$(MYSQL_VERSIONS)),$(call mysql,$(version)) &&) true
	@$(INSTALL) conda kubernetes 'kubernetes-server=1.34.3 kubernetes-node=1.34.3 etcd=3.4.16 runc=1.4.1 cni-plugins=1.3.0 coredns=1.8.4' \
		kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy etcd runc coredns
	@$(INSTALL) conda temporal temporalio-cli=1.7.0 temporal
	@$(INSTALL) deb containerd containerd containerd containerd-shim-runc-v2 ctr
	@$(INSTALL) deb nftables nftables nft
	@$(INSTALL) deb iproute2 iproute2 ip

kube-clients:
	@$(INSTALL) conda helm 'kubernetes-helm=4.2.0 kubernetes-client=1.34.3' helm kubectl

generate-tools:
	@$(INSTALL) go controller-gen sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0

lint-tools: generate-tools kube-clients
	@$(INSTALL) conda lint 'golangci-lint=2.12.2 docker-compose=5.5.1' golangci-lint docker-compose
	@$(INSTALL) go workflowcheck go.temporal.io/sdk/contrib/tools/workflowcheck@v0.6.0
