# Three images, built from the repository's root. They share one base, because every part of a Ray cluster
# needs the same Ray and the same Python, down to the patch version.
#
#   docker build -f infra/Dockerfile --target base -t kernel-tracker:base .    # head, schedule, dashboard
#   docker build -f infra/Dockerfile --target cuda -t kernel-tracker:cuda .
#   docker build -f infra/Dockerfile --target rocm -t kernel-tracker:rocm --build-arg TORCH_INDEX=… .

FROM python:3.12.11-slim-bookworm AS base
# Triton and Inductor compile with gcc and g++; KubeRay's probes use wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ git libnuma1 openssh-client wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tracker
COPY pyproject.toml README.md /opt/kernel-tracker/
COPY infra/constraints.txt /opt/kernel-tracker/
COPY infra/workflows /opt/kernel-tracker/infra/workflows
COPY tracker /opt/kernel-tracker/tracker
COPY jobs /opt/kernel-tracker/jobs
COPY dashboards /opt/kernel-tracker/dashboards
ENV PIP_CONSTRAINT=/opt/kernel-tracker/constraints.txt
# hadolint ignore=DL3013
RUN pip install --no-cache-dir /opt/kernel-tracker "ray[default]"
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://off
USER 1000
WORKDIR /home/tracker

# PyPI's torch brings its own CUDA libraries and Triton. The host supplies only the driver, which must be 580 or
# newer. For an older one, pass --build-arg TORCH_INDEX=…, the index that pytorch.org gives for CUDA 12.
FROM base AS cuda
ARG TORCH_INDEX
USER 0
# hadolint ignore=DL3013
RUN if [ -n "$TORCH_INDEX" ]; then \
        PIP_CONSTRAINT=/dev/null pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.11"; \
    else \
        pip install --no-cache-dir torch; \
    fi \
    && pip install --no-cache-dir nvidia-ml-py
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

# TORCH_INDEX is the wheel index that pytorch.org gives for your ROCm version. Its torch brings its own Triton,
# and need not be the version that the constraints name. The device files belong to a group of the host's:
#
#   docker run --device /dev/kfd --device /dev/dri --group-add "$(stat -c %g /dev/kfd)" kernel-tracker:rocm …
FROM base AS rocm
ARG TORCH_INDEX
USER 0
# hadolint ignore=DL3013
RUN PIP_CONSTRAINT=/dev/null pip install --no-cache-dir \
    --index-url "${TORCH_INDEX:?Pass --build-arg TORCH_INDEX=…}" "torch>=2.11"
USER 1000
