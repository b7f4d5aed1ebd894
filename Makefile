# RUN selects end-to-end tests: make e2e RUN=TestPausedInstance
RUN ?= .
# Tests with a broker mostly wait, so run many more of them than there are cores.
PARALLEL ?= 8
# The port of `make kafka`.
PORT ?= 9092
# Flags for `make bench`: make bench BENCH='-runs 5 -subjects tarry,redis'
BENCH ?=
# Flags for `make chaos`: make chaos CHAOS='-seed 7 -kinds kill,pause -faults 20 -messages 0'
CHAOS ?=
# How long `make fuzz` runs each target.
FUZZTIME ?= 1m
# The version of Kafka for `make e2e-kafka3` and `make e2e-kafka3-short`.
KAFKA3 ?= 3.9.2

# e2e is a module of its own, so that Tarry's does not need what only the tests do.
E2E = go test -C e2e -tags e2e -count=1 -timeout 15m -parallel $(PARALLEL) -run '$(RUN)' -v .

.PHONY: build test race fuzz soak lint image e2e e2e-quick e2e-kafka3 e2e-kafka3-short chaos chaos-quick bench kafka kafka-images clean

build:
	CGO_ENABLED=0 go build -trimpath -o tarry ./cmd/tarry

test:
	go test -parallel $(PARALLEL) ./...
	go test -C e2e ./...

race:
	go test -race ./...
	go test -C e2e -race ./...

# Go fuzzes one target at a time. Before 1.27 it may report the end of FUZZTIME as a failure.
fuzz: export GOTOOLCHAIN = go1.27.1+auto
fuzz:
	set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$file); do \
			go test -C $$(dirname $$file) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

soak:
	go test ./sidecar/internal/engine -run Promises -seeds 100000 -v -timeout 0

# A shared cache would give findings with another checkout's paths, whose nolint comments cannot be read once that is gone.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/lint
lint:
	go mod tidy -diff
	go vet ./...
	golangci-lint run
	cd e2e && go mod tidy -diff && go vet -tags e2e ./... && golangci-lint run
	shellcheck -x .ci/run .ci/setup .ci/image .ci/console .ci/configs

image:
	docker build --tag tarry .

# Real Kafka and Tarry's image, both in containers.
e2e:
	$(E2E)

# The same tests with Tarry as a child process, which saves building the image.
e2e-quick:
	TARRY_E2E_MODE=process $(E2E)

# The same tests on Kafka 3, which has the older protocol of transactions.
e2e-kafka3:
	TARRY_E2E_KAFKA=$(KAFKA3) $(E2E)

# With the image: what a user meets first, and a test of each thing that Kafka 3 does differently. All run at once.
e2e-kafka3-short: RUN = $(subst $() ,|,$(strip \
	TestDemo TestOrderTimeout TestUpgrade TestDoctorBeforeAndBesideADeployment TestPausedInstanceRepeatsNothing \
	TestPendingOutlivesItsSource TestBytesSurviveRetryDeathAndReplay TestMaxLength TestAShareGroupOnAKafkaWithoutThem))
e2e-kafka3-short: PARALLEL = 16
e2e-kafka3-short:
	TARRY_E2E_KAFKA=$(KAFKA3) $(E2E)

# Five million messages and 200 faults, on three brokers and three instances.
chaos:
	go run -C e2e ./cmd/chaos $(CHAOS)

# Each kind of fault once, under light traffic.
chaos-quick:
	go run -C e2e ./cmd/chaos -faults 0 -messages 0 -rate 1000 $(CHAOS)

# Tarry, the relay and the peers, one after another, in one table.
bench:
	go run -C e2e ./cmd/bench $(BENCH)

# The tests' broker alone, until interrupted.
kafka:
	go run -C e2e ./cmd/kafka -port $(PORT)

# Pulls or makes the brokers' images ahead of the tests, which would otherwise do so themselves.
kafka-images:
	.ci/image kafka
	TARRY_E2E_KAFKA=$(KAFKA3) .ci/image kafka

# Also removes the containers that an interrupted test run leaves behind.
clean:
	rm -f tarry
	for id in $$(docker ps --all --quiet --filter label=tarry.e2e); do docker rm --force --volumes $$id; done
