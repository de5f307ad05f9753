/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_BY_LANE           if it has the operations that lanes.inc uses
 *     CUBEMMI_SMALL_TILES(X)    the widths of the small kernel's tiles, each as X(vectors, the most rows)
 *     CUBEMMI_SMALL_DOTS(X)     X(the most rows of the small kernel's dot products); a set with no CUBEMMI_FOLD
 *                               then has that kernel's transpositions too
 *     CUBEMMI_HAS_PIECES        if it has its own `fold`, `load_pieces` and `load_strided`, as wide vectors need
 *     CUBEMMI_MASKS_STORES      if it gains nothing by knowing how much of a vector it will store
 *     CUBEMMI_TAKES_WORDS       if it has `accumulate_word`, which broadcasts a factor from memory
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA
#include "cpu/tile/epilogue.inc"
#if defined(CUBEMMI_CONVERSIONS) || defined(CUBEMMI_FLOAT_VECTORS)
#include "cpu/tile/stream.inc"
#endif
#if defined(CUBEMMI_CONVERSIONS)
#include "cpu/tile/stairs.inc"
#include "cpu/tile/pack.inc"
#include "cpu/tile/unpack.inc"
#endif
#endif
#include "cpu/tile/register.inc"
#include "cpu/tile/run.inc"
#if defined(CUBEMMI_SMALL_TILES)
#include "cpu/tile/small_chains.inc"
#include "cpu/tile/small_flat.inc"
#include "cpu/tile/small_tiles.inc"
#endif
#if defined(CUBEMMI_SMALL_TILES) && defined(CUBEMMI_FLOAT_VECTORS)
#include "cpu/tile/small_rows.inc"
#endif
#if defined(CUBEMMI_SMALL_DOTS)
#include "cpu/tile/small_dots.inc"
#endif
#if defined(CUBEMMI_SMALL_DOTS) && !defined(CUBEMMI_FOLD)
#include "cpu/tile/small_transpose.inc"
#include "cpu/tile/small_swapped.inc"
#include "cpu/tile/small_strided.inc"
#if CUBEMMI_HAS_COMPLEX
#include "cpu/tile/pairs.inc"
#endif
#endif
#if defined(CUBEMMI_PLANE_VEC)
#include "cpu/tile/plane_vec.inc"
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_BY_LANE
#undef CUBEMMI_TAKES_WORDS
#undef CUBEMMI_HAS_PIECES
#undef CUBEMMI_MASKS_STORES
#undef CUBEMMI_SMALL_DOTS
#undef CUBEMMI_SMALL_TILES
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
