version: 1
repository: registry.example.org/team/jax
x-volta: &volta {gpus: [V100], driver: "535"}
defaults:
  python: "3.12"
images:
  - {cuda: "12.3", cudnn: "9.10", jax: "0.6.2", gpus: [A100, H100]}
  - cuda: ["12.8", "12.9"]
    cudnn: ">=9.8,<9.11"
    jax: "0.7.0"
    os: ubuntu24.04
  - {cuda: "12.8", torch: "2.3.1", torch_mode: separate, packages: [torchvision]}
  - {cuda: "12.1", jax: "0.4.28", torch: "2.1.2", python: "3.10", flavor: devel, gpus: A100}
  - {cuda: "12.8", libraries: system, name: system}
  - <<: *volta
    cuda: "12.9"
    base: bootstrap
    project: pins.txt
    packages: [extras.txt, "ops>=2"]
    apt: [git, "curl=7.88.1-10"]
    find_links: [wheels]
    name: lab
  - {cuda: "12.8", torch: auto, indexes: ["https://wheels.example.org/simple"], name: unlocked}
exclude:
  - {cuda: "12.9", jax: "0.7.0"}
runners:
  - {labels: [self-hosted, gpu], gpu: H100, driver: "570.86.15"}
