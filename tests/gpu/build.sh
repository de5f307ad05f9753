# shellcheck shell=bash disable=SC2154
# The part of tests/gpu-check that finds the compilers and builds the programs.

has() { command -v "$1" >/dev/null; }

detect_vendor() {
    if [[ $arch == gfx* ]] || { [[ -z $arch ]] && ! has "$nvcc" && has "$hipcc"; }; then echo amd; else echo nvidia; fi
}

detect_arch() {
    local capability=9.0
    is_rehearsal || capability=$(briefly nvidia-smi --query-gpu=compute_cap --format=csv,noheader -i 0 2>&1) || true
    [[ $capability =~ ^[0-9]+\.[0-9]$ ]] || die "found no GPU; to build without one, give --arch"
    # Only architecture-specific targets have Hopper's tensor-core instructions, and the block-scaled ones.
    if [[ $capability == @(9.0|12.?) ]]; then echo "${capability/./}a"; else echo "${capability/./}"; fi
}

# find_cublas ROOT...
# Some installations have only the versioned files, which -lcublas would miss.
find_cublas() {
    local root file name
    for root; do
        for file in "$root"/{lib64,lib}/libcublasLt.so{,.*}; do
            name=${file##*/}
            [[ -e $file && -e ${file%/*}/${name/Lt/} && -e $root/include/cublasLt.h ]] || continue
            cublas_include=(-Xcompiler "-idirafter,$root/include")
            cublas_library="-L${file%/*} -l:${name/Lt/} -l:$name -Xlinker --enable-new-dtags,-rpath,${file%/*}"
            return
        done
    done
    return 1
}

# Where the Toolkit came without cuBLAS, Python's wheel of it is often there.
locate_cublas() {
    local wheels
    cublas_include=() cublas_library="-lcublas -lcublasLt"
    find_cublas "$toolkit" "${CUDA_HOME:-$toolkit}" && return
    wheels=$(briefly python3 -c 'import nvidia; print(nvidia.__path__[0])' 2>/dev/null) || return 0
    find_cublas "$wheels"/* || true
}

configure_nvidia() {
    ((${#parts[@]})) || parts=(quick bench sweep sanitizer quantised tune conformance)
    has "$nvcc" || die "there is no $nvcc on the PATH"
    toolkit=$(dirname "$(dirname "$(realpath "$(command -v "$nvcc")")")")
    PATH+=:$toolkit/bin
    locate_cublas
    [[ $arch ]] || arch=$(detect_arch)
    [[ $shards ]] || shards=$(cat "$build/shards" 2>/dev/null || smaller "$jobs" 16)
    echo "$shards" >"$build/shards"
    release=$(briefly "$nvcc" --version | grep -o 'release [0-9.]*')
    if is_rehearsal; then
        target=(-gencode "arch=compute_$arch,code=compute_$arch" -cudart shared -lineinfo)
    else
        target=(-gencode "arch=compute_$arch,code=sm_$arch" -lineinfo)
    fi
    c_compiler=("$nvcc" -O2 -Xcompiler -std=c99 "${cublas_include[@]}")
    gpu_compiler=("$nvcc" -O2 "${target[@]}") linker=("$nvcc" "${target[@]}")
    read -ra kernel_flags <<<"${NVCCFLAGS:-}"
    kernels=tests/cuda/implementation.cu peer=(tests/bench/cuda/cublas{,lt}.c) peer_library=$cublas_library
    quantised=(tests/bench/cuda/quantised.c)
    toolchain="sm_$arch, $release, $shards shards"
}

configure_amd() {
    local c_flags
    ((${#parts[@]})) || parts=(quick bench sweep tune conformance)
    [[ ${parts[*]} != *@(sanitizer|check)* ]] || die "compute-sanitizer is only for NVIDIA's GPUs"
    [[ ${parts[*]} != *quantised* ]] || die "quantised is only for NVIDIA's GPUs"
    ! is_rehearsal || die "a rehearsal is only for NVIDIA's GPUs"
    has "$hipcc" || die "there is no $hipcc on the PATH"
    toolkit=$(dirname "$(dirname "$(realpath "$(command -v "$hipcc")")")")
    PATH+=:$toolkit/bin
    [[ $arch ]] || arch=$(briefly rocminfo 2>/dev/null | grep -oE -m 1 'gfx[0-9a-f]{3,4}') ||
        die "found no GPU; to build without one, give --arch"
    shards=1
    release=$(briefly "$hipcc" --version "--offload-arch=$arch" 2>/dev/null | sed -n 's/^HIP version: /HIP /p')
    read -ra c_flags <<<"${CFLAGS:--O2}"
    c_compiler=("${CC:-cc}" -std=c99 "${c_flags[@]}" -fPIC -DTEST_HIP -D__HIP_PLATFORM_AMD__
        "-idirafter$toolkit/include")
    linker=("$hipcc" -Qunused-arguments "--offload-arch=$arch")
    gpu_compiler=("${linker[@]}" -O2 -std=c++17 -DTEST_HIP)
    read -ra kernel_flags <<<"${HIPCCFLAGS:-}"
    kernels=tests/hip/implementation.hip peer=(tests/bench/hip/hipblas.c) quantised=()
    peer_library="-ldl -Wl,-rpath,$toolkit/lib" toolchain="$arch, $release"
}

fingerprint() { cat "$@" | cksum; }

# is_fresh FILE FINGERPRINT COMMAND...
# Goes by contents, not by dates, so that a build directory stays good when it is copied to another machine.
is_fresh() {
    local recipe
    [[ -e $1 && -e $1.recipe ]] && IFS= read -r recipe <"$1.recipe" && [[ $recipe == "$release $2 ${*:3}" ]]
}

# make_file FILE FINGERPRINT COMMAND...
make_file() {
    local file=$1
    rm -f "$file" "$file.recipe"
    echo "making $file"
    if ((SECONDS >= deadline)) || ! supervise "$log" 0 "${@:3}" -o "$file"; then
        rm -f "$file"
        return 1
    fi
    echo "$release $2 ${*:3}" >"$file.recipe"
}

# Starts make_file once fewer than `jobs` are running.
make_in_background() {
    if is_fresh "$@"; then return; fi
    while (($(jobs -rp | wc -l) >= jobs)); do wait -n || true; done
    make_file "$@" &
}

# compile FINGERPRINT SOURCE...
compile() {
    local source compiler
    for source in "${@:2}"; do
        compiler=("${c_compiler[@]}")
        [[ $source == *.cu ]] && compiler=("${gpu_compiler[@]}")
        make_in_background "$build/objects/${source//\//-}.o" "$1" "${compiler[@]}" -I. -c "$source"
    done
}

# link_program NAME LIBRARY_FLAGS SOURCE...
link_program() {
    local source objects=() libraries
    read -ra libraries <<<"$2"
    for source in "${@:3}"; do objects+=("$build/objects/${source//\//-}.o"); done
    if ! ls "${objects[@]}" >/dev/null; then
        rm -f "$build/$1"
        return 1
    fi
    set -- "$build/$1" "$(fingerprint "${objects[@]}")" "${linker[@]}" "${objects[@]}" "${libraries[@]}"
    is_fresh "$@" || make_file "$@"
}

build_all() {
    local conformance=(tests/conformance/{,cuda/}*.c)
    local bench=(tests/bench/*.c tests/bench/cuda/{backend.c,*.cu} "${peer[@]}")
    local library=(tests/implementation.c) headers shard linkers=()
    headers=$(fingerprint cubemm*.h tests/implementation.c tests/*.h "$kernels")
    compile "$headers" tests/implementation.c
    for ((shard = 0; shard < shards; shard++)); do
        library+=("shard-$shard")
        make_in_background "$build/objects/shard-$shard.o" "$headers" "${gpu_compiler[@]}" -I. "${kernel_flags[@]}" \
            "-DCUBEMM_CUDA_SHARDS=$shards" "-DCUBEMM_CUDA_SHARD=$shard" -c "$kernels"
    done
    compile "$headers $(fingerprint "${conformance[@]}" tests/conformance/*.h)" "${conformance[@]}"
    compile "$headers $(fingerprint "${bench[@]}" "${quantised[@]}" tests/bench/{,cuda/}*.h)" \
        "${bench[@]}" "${quantised[@]}"
    wait
    link_program conformance "" "${conformance[@]}" "${library[@]}" &
    linkers+=($!)
    link_program bench "$peer_library" "${bench[@]}" "${library[@]}" &
    linkers+=($!)
    if ((${#quantised[@]})); then
        link_program quantised "$peer_library" "${quantised[@]}" tests/bench/common.c "${library[@]}" &
        linkers+=($!)
    fi
    await "${linkers[@]}"
}

build_programs() {
    echo "$toolchain"
    build_all >>"$log" 2>&1 || return $((SECONDS >= deadline ? CUT_SHORT : FAILED))
}
