from benchmarks.harness import run_targets
from benchmarks.isn import cohorts, ixi, scale, speed

run_targets(
    "isn",
    cohorts.planted,
    cohorts.planted_again,
    cohorts.shuffled,
    cohorts.confounded,
    ixi.age,
    speed.training_steps,
    speed.pca,
    scale.paper_size,
    scale.growth,
    ixi.alexnet_fold,
    cohorts.paper_preset,
    cohorts.devices,
)
