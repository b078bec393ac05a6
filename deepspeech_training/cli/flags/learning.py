"""The flags that help the same network learn better. Each is off by default, as in DeepSpeech."""

from deepspeech_training.cli.flags.flag import FRACTION, POSITIVE, SCORED, TRAIN, Flag

LEARNING = [
    Flag("normalize_features", False, "learn as if the input had mean 0 and variance 1; exports are as ever", TRAIN),
    Flag(
        "optimizer", "adam", "muon learns in fewer steps; on a CPU, for narrow models", TRAIN, choices=("adam", "muon")
    ),
    Flag("warmup_steps", 0, "steps over which the rate rises from 0, at the start of this command", TRAIN),
    Flag("lr_schedule", "constant", "cosine lowers the rate to 0 over --epochs", TRAIN, choices=("constant", "cosine")),
    Flag("learning_rate_width", 0, "a model wider than this gets --learning_rate lowered in proportion", TRAIN),
    Flag("clip_gradient_norm", 0.0, "scale a gradient down to this global norm; 0 for no limit", TRAIN),
    Flag("weight_decay", 0.0, "each step shrinks the matrices by this times its rate, as in AdamW", TRAIN, (0, 10)),
    Flag("recurrent_dropout", 0.0, "share of the LSTM's recurrent weights that each step leaves out", TRAIN, FRACTION),
    Flag("confidence_penalty", 0.0, "reward for entropy in each frame's output; helps a scorer", TRAIN, FRACTION),
    Flag("average_weights", 0.0, "validate, test and export a moving average over about N epochs", TRAIN, (0, 1e6)),
    Flag("best_by", "loss", "what chooses the best checkpoint; wer is greedy", SCORED, choices=("loss", "wer")),
    Flag("validate_every", 1, "validate and save after every Nth epoch, and after the last", TRAIN, POSITIVE),
]
