# For tests/gpt2/compare: judges cuda.ids and cuda.logits by cpu.ids and cpu.logits.
#
# Rounding to bf16 is off by at most 2^-8 of a value. On the way to a logit, each layer rounds four matrices of weights
# and five of activations, and the two ends round three more. Such errors add like a random walk.
# A token's logits share an offset, often below -100. It changes no probability, and bf16 can move it by several
# percent, so its own error is not judged. But the last product's roundings, 2^-9 on average, are relative to it.

function abs(x) { return x < 0 ? -x : x }
function max(a, b) { return a > b ? a : b }

function measure(count,    i, offset, shift, error, farthest, variance, error_variance, allowed) {
    for (i = 1; i <= count; i++) {
        offset += cpu[i] / count
        shift += (cuda[i] - cpu[i]) / count
        worst = max(worst, abs(cuda[i] - cpu[i]))
        largest = max(largest, abs(cpu[i]))
    }
    for (i = 1; i <= count; i++) {
        error = cuda[i] - cpu[i] - shift
        farthest = max(farthest, abs(error))
        variance += (cpu[i] - offset) ^ 2 / count
        error_variance += error ^ 2 / count
    }
    allowed = sqrt((9 * layers + 3) * variance / 256 ^ 2 + (offset / 512) ^ 2)
    rms = max(rms, sqrt(error_variance))
    used = max(used, max(sqrt(error_variance), farthest / 6) / allowed) # a normal error stays within 6 deviations
}

BEGIN {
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
    if (same < made)
        printf "  the GPU chose %d, but the CPU puts %d ahead by %.3g\n", ours, theirs, cpu[theirs + 1] - cpu[ours + 1]
    printf "  logits of up to %.3g are off by at most %.3g; less their offset, by %.3g rms\n", largest, worst, rms
    printf "  that is %.0f%% of what bf16 allows%s\n", 100 * used, used <= 1 ? "" : ", and BEYOND it"
    exit !(made && same == made && used <= 1)
}
