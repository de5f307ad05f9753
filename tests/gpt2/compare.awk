# For tests/gpt2/compare: judges cuda.ids and cuda.logits by cpu.ids and cpu.logits.
#
# Rounding to bf16 is off by at most 2^-8 of a value. On the way to a logit, each layer rounds four matrices of weights
# and five of activations, and the two ends round three more. Such errors add like a random walk, which gives the limit.
# GPT-2's logits share a large offset that means nothing, so the limit is also applied to what is left without it.

function abs(x) { return x < 0 ? -x : x }
function max(a, b) { return a > b ? a : b }

function measure(count,    i, off, error, largest, mean, mean_off, spread, spread_off) {
    for (i = 1; i <= count; i++) {
        off = cuda[i] - cpu[i]
        error = max(error, abs(off))
        largest = max(largest, abs(cpu[i]))
        mean += cpu[i] / count
        mean_off += off / count
    }
    for (i = 1; i <= count; i++) {
        spread += (cpu[i] - mean) ^ 2
        spread_off += (cuda[i] - cpu[i] - mean_off) ^ 2
    }
    worst = max(worst, error)
    of_largest = max(of_largest, error / largest)
    of_spread = max(of_spread, sqrt(spread_off / spread))
}

BEGIN {
    limit = sqrt(9 * layers + 3) / 256
    getline line <"cpu.ids"
    given = split(line, cpu_ids)
    getline line <"cuda.ids"
    split(line, cuda_ids)
    while ((getline cpu_lines[made + 1] <"cpu.logits") > 0) made++
    given -= made

    for (same = 0; same < made; same++) {
        count = split(cpu_lines[same + 1], cpu)
        if ((getline line <"cuda.logits") <= 0 || split(line, cuda) != count || line ~ /n/) {
            print mode ": the GPU's logits are missing, or not finite"
            exit 1
        }
        measure(count)
        ours = cuda_ids[given + same + 1]
        theirs = cpu_ids[given + same + 1]
        if (ours != theirs) break
    }

    printf "%s: after %d tokens, %d of the next %d are the same\n", mode, given, same, made
    if (same < made) printf "  the GPU chose %d and not %d, which the CPU puts %.3g ahead\n", ours, theirs, cpu[theirs + 1] - cpu[ours + 1]
    printf "  the worst logit is off by %.3g, and none by more than %.2f%% of the largest\n", worst, 100 * of_largest
    printf "  the errors' standard deviation is at most %.2f%% of the logits'\n", 100 * of_spread
    within = of_largest <= limit && of_spread <= limit
    printf "  that is %s the limit of %.2f%% for each\n", within ? "within" : "BEYOND", 100 * limit
    exit !(made && same == made && within)
}
