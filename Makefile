# `make test` is what CI runs. SAVEGATE_BIN names a binary for the end-to-end tests and the demo.

SHELL := bash
export SAVEGATE_TOOLS ?= $(HOME)/.cache/savegate
export PATH := $(SAVEGATE_TOOLS)/conda/bin:$(PATH)
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))

# End-to-end tests mostly wait for Flink, so more of them run at once than there are cores.
THREADS ?= 4
# Each test on the node starts JVMs of its own.
NODE_THREADS ?= 2
# Part of a test's name.
ONLY ?=
# For each target of `make fuzz`.
FUZZ_SECONDS ?= 60

.NOTPARALLEL:
.PHONY: test lint unit e2e e2e-node matrix versions argo-cd plain-flink fixes edits manual bench bench-check bench-move model sweep sweep-standby takeover fuzz bench-fleet demo crds docs build release rust

test: lint unit e2e
	@if [[ -n $$CI ]] || e2e/node.sh check; then $(MAKE) e2e-node; \
	else echo "SKIPPED: the tests on real pods, for the reason above. All others passed." >&2; fi

lint: rust
	e2e/tools.sh lint helm java flink-1.18 flink-1.20 flink-2.3
	cargo fmt --check
	cargo clippy --locked --lib --bins --tests -- -D warnings
	cargo clippy --locked --test e2e -- -D warnings
	shellcheck --external-sources .ci/run fuzz/run.sh $$(find e2e packaging probe -name '*.sh')
	helm lint --quiet --strict charts/savegate examples/chart
	probe/build.sh --check
	for flink in 1.20 2.3; do for jobs in e2e/jobs/src{,-$$flink}/*; do \
		e2e/jobs/build.sh $$flink $${jobs##*/} || exit; done; done
	e2e/jobs/build.sh 1.18

unit: rust
	cargo test --locked

e2e: rust
	e2e/tools.sh helm lua prometheus kafka consumer broker lake catalog flink-1.18 datagen-1.18
	cargo test --locked --test e2e --no-run
	e2e/released.sh >/dev/null
	e2e/stack.sh run cargo test --locked --test e2e -- --test-threads $(THREADS) $(ONLY)

# On two cores, an upgrade that starts four JVMs beside those of another test takes minutes.
e2e-node: export SAVEGATE_E2E_PATIENCE ?= 420
e2e-node: rust
	e2e/node.sh check
	cargo test --locked --test e2e --no-run
	e2e/released.sh >/dev/null
	e2e/node.sh run cargo test --locked --offline --test e2e -- --ignored --test-threads $(NODE_THREADS) \
		$(or $(ONLY),on_node --skip on_node::matrix $(needs_own_node)) $(needs_stand_in)

# The earlier controller runs outside a pod, from where it cannot reach another cluster's Services.
needs_own_node = $(if $(SAVEGATE_E2E_KUBECONFIG),--skip takeover::)
# These pause the stand-in, or play a part of the operator themselves.
needs_stand_in = $(if $(SAVEGATE_E2E_OPERATOR),$(addprefix --skip ,silence:: refuse_first:: a_jar_that_ the_autoscaler_ adopting_200_))

# The rows of docs/upgrade-table.md, through the controller and without it. ROWS picks some.
# Without ROWS, also each test on the Flink version that `make test` leaves out, and the slower tests on real pods.
matrix: rust
	e2e/tools.sh helm kafka consumer broker
	$(call slow_e2e,table::matrix)
	$(if $(ROWS),,$(call slow_e2e,--test-threads $(THREADS) ::matrix_1_20 ::matrix_2_3 --skip on_node))
	$(if $(ROWS),,$(MAKE) e2e-node ONLY=on_node::matrix)

# Each test starts the session cluster that it needs. `make e2e` has the one on 1.18.
versions: rust
	e2e/tools.sh flink-{1.17,1.18,1.19,2.0,2.1,2.2} datagen-{1.17,1.18}
	probe/build.sh --check 1.19 2.0 2.1 2.2
	$(call slow_e2e,--test-threads 2 versions::slow::$(ONLY))

# Real Argo CD drives a job's whole life from Git.
argo-cd: rust
	e2e/tools.sh helm argocd
	$(call slow_e2e,life::argo_cd)

# The rows of docs/upgrade-table.md without Savegate.
plain-flink: rust
	$(call slow_e2e,table::plain)

# Follows the printed fix of each refusal of the gate, until the upgrade succeeds.
fixes: rust
	e2e/tools.sh kafka broker flink-1.17 datagen-1.17
	$(call slow_e2e,--test-threads 2 fixes::$(ONLY))

# Compares the gate with real restores, and needs no server. BATCHES picks some, SEED and COUNT draw the generated edits, and EDITS_CACHE keeps what Flink did.
edits: rust
	e2e/tools.sh java flink-1.20 flink-2.3 avro
	cargo test --locked --test e2e -- --ignored --nocapture edits::every_batch

bench-check bench-move: export SAVEGATE_E2E_PATIENCE ?= 600
bench-check: rust
	$(call slow_e2e,check::benchmark)

bench-move: rust
	$(call slow_e2e,moves::benchmark)

slow_e2e = cargo test --locked --test e2e --no-run && \
	e2e/stack.sh run cargo test --locked --test e2e -- --ignored --nocapture $(1)

# Follows the manual's five tasks on real pods, and compares their output with what it shows.
manual: rust
	$(MAKE) e2e-node ONLY=manual::five_tasks

# A fault at every request. SWEEP=seed=7 picks eight cases, SWEEP=2/3 a slice, and any other text by name.
sweep: rust
	cargo test --locked --test e2e --no-run
	SWEEP='$(or $(SWEEP),all)' e2e/stack.sh run cargo test --locked --test e2e -- --nocapture sweep::
	$(if $(SWEEP),,$(MAKE) sweep-standby)

sweep-standby: rust
	$(MAKE) e2e-node ONLY='--nocapture sweep::standby'

# Each step that an earlier controller can store on an application cluster. `make e2e` has a session's.
takeover: rust
	$(MAKE) e2e-node ONLY=takeover::application::every_step::$(ONLY)

# ONLY picks one target of src/fuzz.rs.
fuzz: rust
	fuzz/run.sh $(FUZZ_SECONDS) $(ONLY)

# The figures of docs/speed.md. BENCH=0:9,1024:3 chooses the sizes of state in MiB, and the rounds. Needs GNU time.
bench: release
	$(call measure,SAVEGATE_E2E_JIT_LEVEL=4 $(stack) run,bench::session)
	$(call measure,$(stack) run,bench::way_back)
	$(call measure,$(stack) run,bench::scale)
	$(call measure,e2e/node.sh run,bench::application)
	@# Two debug builds, since the earlier controller is one.
	$(call slow_e2e,bench::refusal)

bench-fleet: release
	$(call measure,$(stack) run,fleet::benchmark)
	$(call measure,$(stack) run,fleet::absent)

stack = e2e/stack.sh --only kubernetes,s3,flink-2.3
measure = SAVEGATE_BIN=$(or $(SAVEGATE_BIN),$(TARGET)/release/savegate) SAVEGATE_E2E_PATIENCE=600 $(1) \
	cargo test --locked --offline --test e2e -- --nocapture --ignored --test-threads 1 $(2)

release: rust
	$(if $(SAVEGATE_BIN),,cargo build --locked --release)
	cargo test --locked --test e2e --no-run

demo: $(if $(SAVEGATE_BIN),,build)
	@e2e/stack.sh --only kubernetes,flink-2.3 run e2e/demo.sh $(or $(SAVEGATE_BIN),$(TARGET)/debug/savegate)

# The model check. FAULTS=2 looks deeper, and ONLY picks scenarios.
model: rust
	$(if $(FAULTS),SAVEGATE_MODEL_FAULTS=$(FAULTS)) SAVEGATE_MODEL_ONLY='$(ONLY)' \
		cargo test --locked --lib upgrade::model -- --nocapture

crds: build
	for kind in flinkjobupgrades flinkupgradepolicies flinkupgradeapprovals; do \
		$(TARGET)/debug/savegate crds $$kind >crds/$$kind.yaml || exit; done
	$(TARGET)/debug/savegate record-schema >docs/record.schema.json
	cp crds/*.yaml charts/savegate/definitions

docs: crds
	for page in resources cli findings; do $(TARGET)/debug/savegate reference $$page >docs/reference/$$page.md || exit; done
	printf '<!-- Generated by `make docs`. Do not edit. -->\n# Chart values\n\n```yaml\n%s\n```\n' \
		"$$(<charts/savegate/values.yaml)" >docs/reference/chart.md

build: rust
	cargo build --locked

rust:
	@command -v cargo >/dev/null && command -v cc >/dev/null || \
		{ echo "error: install Rust 1.95 or later (with rustup, for example) and a C compiler" >&2; exit 1; }
