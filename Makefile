# One set of build settings everywhere, so that the manager, the lab and the tests share Go's build cache.
export CGO_ENABLED := 0
# make lint runs go vet, which would otherwise hold up the first test for minutes.
export GOFLAGS += -vet=off

NODES ?= simulated
SEED ?= 1
CONTROLLER ?= keelson
PARTS ?= fleet nodes inplace snapshot boot scale outage cleanup sizes policies
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
MODULES := . test hack
# The integration tests that CI runs have the line //keelson:core above them.
CORE_TESTS := $(shell sed -n '\|^//keelson:core|{n;s/^func \(Test[A-Za-z0-9]*\).*/\1/p}' test/integration/*_test.go)
CORE_PATTERN := ^($(subst $() ,|,$(CORE_TESTS)))$$
CONTROLLER_GEN := bin/tools/controller-gen-v0.21.0
GOLANGCI_LINT := bin/tools/golangci-lint-v2.12.2

.PHONY: help build test test-unit test-integration test-long test-race e2e differential tables model chaos bench demo lab release lint generate verify

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' Makefile

build: ## Write bin/manager, bin/keelson-node and bin/kubectl-keelson.
	@echo "Fetching Go modules."
	@for module in . test; do output=$$(cd $$module && go mod download 2>&1) || { echo "$$output"; exit 1; }; done
	@echo "Building. The first build takes a few minutes."
	go build -o bin/ ./controlplane/cmd/...

test: test-unit test-integration ## Run the unit, admission and core integration tests. Needs no root.

test-unit: ## Run the tests that need no cluster.
	go test ./...
	cd test && go test ./lab/... ./model/... ./bench/...
	cd hack && go test ./...

test-integration: ## Run the admission tests and the core tests on simulated machines. RUN=TestFleet picks any.
	cd test && go test -count 1 -parallel 12 -timeout 25m $(if $(RUN),-run '$(RUN)') ./admission/...
	cd test && go test -count 1 -parallel 12 -timeout 25m -run '$(or $(RUN),$(CORE_PATTERN))' ./integration/...

test-long: ## Run all the other tests on simulated machines, which takes about half an hour.
	cd test && go test -v -count 1 -parallel 12 -timeout 2h -skip '$(CORE_PATTERN)' ./integration/...

test-race: ## Run the core tests and the manager under the race detector. Needs a C compiler.
	cd test && CGO_ENABLED=1 go test -race -v -count 1 -parallel 12 -timeout 45m -run '$(or $(RUN),$(CORE_PATTERN))' ./integration/...

e2e: ## Run the tests on real kubeadm nodes, as root on Linux. RUN=TestScaleIn picks some, and ARGS=-packaged builds no Kubernetes.
	cd test && go test -v -count 1 -timeout 5h -skip TestChaos $(if $(RUN),-run '$(RUN)') ./e2e/... $(ARGS)

differential: ## Compare the rules on flags and fields with the real programs. Takes SEED, and ARGS=-inputs=200 for more.
	cd test && go test -v -count 1 -timeout 1h ./components -seed $(SEED) $(ARGS)

tables: ## Ask the real programs for their flags, gates and plugins, and write internal/rules/components/tables.
	cd test && go run ./components/generate

model: ## Explore the planner's states to the full bound. SEED changes the random walks.
	cd test && go test -v -count 1 -parallel 2 -timeout 0 ./model -full -seed $(SEED)
	cd test && go test -v -count 1 -timeout 0 ./model/recovery ./model/adversary -full

chaos: ## Break real nodes and the manager during rollouts. Takes SEED, and CONTROLLER=upstream.
	cd test && KEELSON_LAB_CONTROLLER=$(CONTROLLER) go test -v -count 1 -timeout 3h -run 'TestChaos$(if $(RUN),/$(RUN))' ./e2e/... -seed $(SEED)

bench: ## Measure Keelson beside upstream. PARTS=fleet picks some, and ARGS=--runs=5 passes flags.
	cd test && for part in $(PARTS); do go run ./bench $(ARGS) $$part || exit 1; done

demo: build ## Tell the story on a fresh cluster. NODES=kubeadm uses real nodes.
	cd test && PATH="$(CURDIR)/bin:$$PATH" go run ./lab/cmd/lab demo --nodes=$(NODES)

lab: build ## Leave a cluster running to try things on, until Ctrl-C.
	cd test && go run ./lab/cmd/lab up --nodes=$(NODES)

release: ## Write a release to dist/. Set VERSION and IMAGE.
	cd hack && go run ./release -version '$(VERSION)' -image '$(IMAGE)' -platforms '$(PLATFORMS)' -out '$(abspath $(DIST))'

# The linter's cache holds absolute paths, so one that checkouts share reports findings in another checkout's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/tools/lint-cache
lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint on every module.
	for module in $(MODULES); do (cd $$module && go vet ./... && $(CURDIR)/$(GOLANGCI_LINT) run ./...) || exit 1; done

generate: $(CONTROLLER_GEN) ## Write the deep copies, CRDs, RBAC, webhook manifests and docs/reference.
	$(CONTROLLER_GEN) object paths=./api/...
	$(CONTROLLER_GEN) crd paths=./api/... paths=sigs.k8s.io/cluster-api/api/controlplane/kubeadm/... output:crd:dir=config/crd/bases
	$(CONTROLLER_GEN) rbac:roleName=system-manager webhook paths=./controlplane/... paths=./internal/... paths=./webhooks/... \
		output:rbac:dir=config/rbac output:webhook:dir=config/webhook
	go run ./internal/reference

verify: generate ## Fail if a generated file or a go.mod is stale.
	@stale=$$(git status --porcelain -- 'api/*/zz_generated*' config docs/reference); \
		[ -z "$$stale" ] || { echo "Generated files differ from those committed; commit what make generate wrote:"; echo "$$stale"; exit 1; }
	for module in $(MODULES); do (cd $$module && go mod tidy -diff) || exit 1; done

$(CONTROLLER_GEN):
	GOBIN=$(CURDIR)/bin/tools go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(lastword $(subst -, ,$@))
	mv bin/tools/controller-gen $@

# conda-forge's build saves minutes of compiling.
$(GOLANGCI_LINT):
	@mkdir -p bin/tools
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p $(CURDIR)/bin/tools/conda --override-channels -c conda-forge golangci-lint=$(lastword $(subst -v, ,$@)) && \
		cp bin/tools/conda/bin/golangci-lint $@; \
	else \
		GOBIN=$(CURDIR)/bin/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@)) && \
		mv bin/tools/golangci-lint $@; \
	fi
