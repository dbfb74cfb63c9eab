LISTEN ?= 127.0.0.1:7979
BENCH ?=
MODULES := . bench e2e

.PHONY: build demo demo-cluster test lint bench soak release vendor

build: ## the programs and examples, into bin/
	go build -o bin/ ./cmd/... ./examples/...

demo: build ## example services, a turbine and a dashboard, until Ctrl-C
	@exec bin/demo --listen $(LISTEN)

test: ## every test, with the race detector; those that need Chromium or Node skip without them
	go test -race ./...
	go -C e2e test -race -count=1 ./...

lint: bin/golangci-lint node_modules
	set -e; for module in $(MODULES); do (cd $$module && go mod tidy -diff && $(CURDIR)/bin/golangci-lint run); done
	npx eslint
	npx tsc --checkJs

bench: build ## Fusebox beside its peers; BENCH="calls fleet" picks sections
	go -C bench build -o ../bin/ .
	bin/bench $(BENCH)

bin/golangci-lint: tools/go.mod tools/go.sum
	go -C tools build -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

node_modules: package.json package-lock.json
	npm ci --ignore-scripts
	touch $@

vendor: node_modules ## copy the pinned uPlot into the page's files
	cp node_modules/uplot/dist/uPlot.esm.js node_modules/uplot/dist/uPlot.min.css web/static/vendor/
	cp node_modules/uplot/dist/uPlot.d.ts web/static/vendor/uPlot.esm.d.ts
	cp node_modules/uplot/LICENSE web/static/vendor/uPlot.LICENSE
