# Two images, each with exactly one TensorFlow distribution. docs/hardware.md shows how to run them.
#
#   docker build --target tf1 --tag deepspeech-training:tf1 .    cards up to Turing
#   docker build --target tf2 --tag deepspeech-training:tf2 .    Pascal and newer
#
# NVIDIA has deleted its CUDA 10 images, so the base has neither Python nor CUDA, and each target brings its own.
FROM mambaorg/micromamba:2.3.3-debian12-slim AS base

# The NVIDIA_ pair has the container runtime mount the driver. DEEPSPEECH_GPU_IMAGE tells the trainer that a missing
# GPU means a missing `--gpus`. GKE mounts the driver under /usr/local/nvidia, and leaves it to the image to look there.
# The last three keep any `--user` from needing a home, and checkpoints on the volume.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    DEEPSPEECH_GPU_IMAGE=1 \
    PATH=/opt/conda/bin:/usr/local/nvidia/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NUMBA_CACHE_DIR=/tmp/numba \
    XDG_CACHE_HOME=/work/.cache \
    XDG_DATA_HOME=/work/.local/share

USER 0
RUN install -d -o "$MAMBA_USER" /opt/deepspeech-training && install -d -m 1777 /work
# hadolint ignore=DL3066
USER $MAMBA_USER_ID
WORKDIR /work
CMD ["deepspeech-training", "doctor"]


FROM base AS tf1
# This Python looks in its own lib folder, so TensorFlow finds CUDA there.
RUN micromamba install --yes --name base --channel conda-forge python=3.7 pip cudatoolkit=10.0 cudnn=7.6 \
    && micromamba clean --all --yes
COPY --chown=$MAMBA_USER:$MAMBA_USER . /opt/deepspeech-training
RUN python -m pip install --no-cache-dir --prefer-binary /opt/deepspeech-training \
    && python -m pip check


FROM base AS tf2
RUN micromamba install --yes --name base --channel conda-forge python=3.12 pip \
    && micromamba clean --all --yes
COPY --chown=$MAMBA_USER:$MAMBA_USER . /opt/deepspeech-training
# An image cannot know its card, and later cuDNN releases have no code for those before Turing.
RUN python -m pip install --no-cache-dir --prefer-binary "/opt/deepspeech-training[gpu]" "nvidia-cudnn-cu12<9.11" \
    && python -m pip check
