from dataclasses import replace

import pytest

from deepspeech_training.devices.diagnosis import diagnose, usable_cards
from deepspeech_training.devices.facts import Card, Distribution, Library
from deepspeech_training.devices.versions import CUDA_12
from tests.devices import machines
from tests.devices.machines import GTX_1080, K80, NO_CARD, ON_THE_BUS_ONLY, RTX_3090, TF1, TF2, missing, with_cards


def codes(facts):
    return [finding.code for finding in diagnose(facts)]


def unseen(facts, **changes):
    """The machine, with CUDA and TensorFlow seeing no card."""
    return replace(facts, cuda_cards=(), tensorflow_cards=(), **changes)


@pytest.mark.parametrize("facts", [TF1, TF2, with_cards(TF1, K80), with_cards(TF2, Card("H100", "9.0"))])
def test_a_healthy_machine_has_no_findings(facts):
    assert diagnose(facts) == []
    assert usable_cards(facts, []) == list(facts.smi_cards)


def test_missing_libraries_are_no_fault_without_a_card():
    assert diagnose(replace(NO_CARD, libraries=(missing("libcudart.so.10.0"),), smi_error="no driver")) == []


def test_two_tensorflows_are_named_with_the_two_commands():
    (finding,) = diagnose(machines.TWO_TENSORFLOWS)
    assert "tensorflow 1.15.4 and tensorflow-gpu 1.15.4" in finding.cause
    assert "those of tensorflow." in finding.cause and "has no CUDA" in finding.cause
    assert finding.fix == (
        "/env/bin/python -m pip uninstall -y tensorflow tensorflow-gpu",
        "/env/bin/python -m pip install tensorflow-gpu==1.15.5 'protobuf<3.21'",
    )
    assert finding.blocks_gpu


def test_two_tensorflows_only_warn_while_the_cuda_build_is_on_top():
    facts = replace(TF1, distributions=(Distribution("tensorflow", "1.15.5", False), *TF1.distributions))
    assert codes(facts) == ["two_tensorflows"]
    assert usable_cards(facts, diagnose(facts))


def test_the_wrong_cuda_names_each_library_with_the_version_needed_and_found():
    libraries, cudnn = diagnose(machines.WRONG_CUDA)
    assert "needs CUDA 10.0" in libraries.cause
    assert "libcudart.so.10.0: found only /usr/local/cuda/lib64/libcudart.so.10.1" in libraries.cause
    assert "cudatoolkit=10.0 cudnn=7.6" in str(libraries)
    assert "needs cuDNN 7.6" in cudnn.cause and "loads 7.4.2" in cudnn.cause


def test_a_library_off_the_path_needs_only_the_path():
    facts = replace(machines.WRONG_CUDA, libraries=(missing("libcufft.so.10.0", "/my cuda/libcufft.so.10.0"),))
    (finding,) = diagnose(facts)
    assert finding.fix == ("export LD_LIBRARY_PATH='/my cuda'\"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\"",)


def test_a_library_that_is_there_but_broken_is_quoted():
    facts = replace(machines.WRONG_CUDA, libraries=(Library("libcudnn.so.7", "/x/libcudnn.so.7: file too short"),))
    assert "file too short" in diagnose(facts)[0].cause


@pytest.mark.parametrize("value", ["2,3", "", "-1", "none", "GPU-0000"])
def test_a_setting_that_hides_every_card_is_the_only_finding(value):
    (finding,) = diagnose(unseen(with_cards(TF1, GTX_1080, GTX_1080), cuda_visible_devices=value, cuda_status=100))
    assert finding.code == "cards_hidden"
    assert "0 (GeForce GTX 1080), 1 (GeForce GTX 1080)" in finding.cause


def test_no_release_of_1_15_is_blamed_for_descriptors_that_the_trainer_never_makes_stale():
    assert diagnose(machines.BEFORE_THE_CUDNN_FIX) == []


@pytest.mark.parametrize(
    "capability, cudnn, expected",
    [("7.0", "9.11.0", True), ("6.1", "9.29.0", True), ("7.0", "9.10.2", False), ("7.5", "9.29.0", False)],
)
def test_a_cudnn_without_code_for_one_of_the_cards(capability, cudnn, expected):
    facts = with_cards(TF2, RTX_3090, Card("Old card", capability))
    findings = diagnose(replace(facts, libraries=machines.loading(CUDA_12, cudnn)))
    assert [finding.code for finding in findings] == ["cudnn_too_new"] * expected
    for finding in findings:
        assert "Old card" in finding.cause and finding.blocks_gpu
        assert finding.fix == ("/env/bin/python -m pip install 'nvidia-cudnn-cu12<9.11'",)


@pytest.mark.parametrize("owner", ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13"])
def test_a_cudnn_that_pytorch_has_overwritten(owner):
    cudnns = [Distribution(name, "9.8", name == owner) for name in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")]
    fixes = [finding.fix[0] for finding in diagnose(replace(TF2, cudnns=tuple(cudnns)))]
    reinstall = "/env/bin/python -m pip install --force-reinstall --no-deps nvidia-cudnn-cu12==9.8"
    assert fixes == [reinstall] * owner.endswith("13")


@pytest.mark.parametrize("fault", [{"built_with_cuda": False}, {"libraries": (machines.missing("libcudnn.so.9"),)}])
@pytest.mark.parametrize("card", [GTX_1080, RTX_3090])
def test_no_remedy_installs_a_cudnn_that_the_card_cannot_use(fault, card):
    (finding,) = diagnose(replace(with_cards(TF2, card), tensorflow_cards=(), **fault))
    assert finding.fix[-1].endswith("'nvidia-cudnn-cu12<9.11'") == (card == GTX_1080)


@pytest.mark.parametrize("capability, warns", [("9.0", False), ("10.0", True), ("12.0", True)])
def test_a_card_that_must_compile_the_kernels_is_used_with_a_warning(capability, warns):
    facts = with_cards(TF2, Card("New card", capability))
    assert codes(facts) == ["kernels_not_compiled"] * warns
    assert usable_cards(facts, diagnose(facts))


def test_a_client_is_checked_against_its_own_cuda():
    facts = machines.CLIENT_ON_THE_CPU
    assert codes(facts) == ["unsupported_tensorflow", "client_missing_libraries"]
    cause = diagnose(facts)[1].cause
    assert "deepspeech-gpu 0.7.4 needs CUDA 10.0" in cause and "found only /conda/lib/libcudart.so.10.1" in cause
    assert len(usable_cards(facts, diagnose(facts))) == 2
    assert codes(replace(facts, clients=(Distribution("deepspeech-gpu", "0.9.3"),))) == ["unsupported_tensorflow"]


def test_a_gpu_client_on_ampere_is_sent_to_the_cpu_client():
    (finding,) = diagnose(replace(TF2, clients=(Distribution("deepspeech-gpu", "0.9.3"),)))
    assert finding.fix[-1].endswith("install deepspeech==0.9.3") and not finding.blocks_gpu


def test_cuda_10_is_kept_off_ampere_though_tensorflow_registers_the_card():
    facts = with_cards(TF1, RTX_3090)
    (finding,) = diagnose(facts)
    assert "NaN" in finding.cause and "'.[gpu]'" in str(finding)
    assert usable_cards(facts, [finding]) == []


def test_a_hidden_ampere_card_does_no_harm():
    assert diagnose(replace(TF1, smi_cards=(RTX_3090, *TF1.smi_cards), cuda_visible_devices="1")) == []


BROKEN = replace(NO_CARD, built_with_cuda=False)


@pytest.mark.parametrize(
    "facts, code, words",
    [
        (ON_THE_BUS_ONLY, "no_driver", "no driver is loaded"),
        (replace(NO_CARD, pci_drivers=("nouveau",)), "no_driver", "nouveau"),
        (replace(NO_CARD, in_gpu_image=True), "container_without_gpu", "--gpus all"),
        (replace(NO_CARD, in_container=True, pci_drivers=("nvidia",)), "container_without_gpu", "--gpus all"),
        (unseen(TF1, cuda_status=None, in_container=True), "no_driver_library", "compute,utility"),
        (unseen(TF1, cuda_status=999), "driver_fails", "nvidia_uvm"),
        (unseen(TF1, smi_cards=(), smi_error="Driver/library version mismatch"), "driver_mismatch", "reboot"),
        (replace(TF2, driver_version="470.57.02", tensorflow_cards=()), "driver_too_old", "driver 525"),
        (replace(TF2, libraries=(Library("libcudnn.so.9", version="9.3.0"),)), "cudnn_too_old", "[and-cuda]==2.22.0"),
        (replace(with_cards(TF2, K80), tensorflow_cards=()), "card_too_old", "--target tf1"),
        (replace(TF2, built_with_cuda=False, tensorflow_cards=()), "no_cuda_build", "and-cuda"),
        (replace(TF2, built_with_cuda=False, tensorflow_cards=(), system="Windows"), "no_cuda_build", "WSL"),
        (replace(TF1, tensorflow_cards=()), "unexplained", "TF_CPP_MIN_LOG_LEVEL=0"),
        (replace(BROKEN, import_error="signal 4", lacks_avx=True), "no_avx", "AVX"),
        (replace(BROKEN, import_error="TypeError: Descriptors cannot not be"), "new_protobuf", "'protobuf<3.21'"),
        (replace(BROKEN, import_error="No module named 'tensorflow'", distributions=()), "no_tensorflow", "1.15.5"),
        (replace(BROKEN, import_error="ImportError: undefined symbol"), "import_fails", "undefined symbol"),
    ],
)
def test_each_cause_is_told_apart(facts, code, words):
    (finding,) = diagnose(facts)
    assert (finding.code, finding.blocks_gpu) == (code, True)
    assert words in str(finding)
