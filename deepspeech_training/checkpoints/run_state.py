"""The training loop's state: with the weights and Adam's, all that a run needs to go on as if never stopped."""

from dataclasses import dataclass
from typing import Optional

# Adam's first steps move every weight by the full rate, which undoes a trained model that came without its moments.
FRESH_ADAM_WARM_UP_STEPS = 200


@dataclass(frozen=True)
class RunState:
    run_id: str
    learning_rate: float
    step: int = 0  # DeepSpeech's global_step; it also seeds dropout

    # How the run began, so that a repeated command is not applied again.
    source: str = ""
    dropped_layers: int = 0
    learning_rate_flag: Optional[float] = None

    epoch: int = 0  # epochs finished in the whole run; it seeds shuffling and augmentation
    first_epoch: int = 0  # `epoch` when the present command began; --epochs counts from here
    position: int = 0  # steps of the unfinished epoch that are done
    train_clips: str = ""  # identifies the training set
    plan: str = ""  # identifies the batches that `position` counts
    loss_sum: float = 0.0
    loss_clips: int = 0

    dev_sets: str = ""  # identifies the clips that `best_loss` was measured on
    best_loss: Optional[float] = None
    stalled_epochs: int = 0
    stopped_early: bool = False

    warm_up_steps_left: int = 0
    loss_scale: float = 32768.0
    steps_at_loss_scale: int = 0
    skipped_in_a_row: int = 0

    warm_up_steps: int = FRESH_ADAM_WARM_UP_STEPS  # the length of the warm-up that `warm_up_steps_left` counts down
    best_wer: Optional[float] = None  # if the best is chosen by it; `best_loss` is then that checkpoint's loss
    average_mass: float = 0.0  # rises towards 1 as the weights' moving average fills; 0 while there is none
