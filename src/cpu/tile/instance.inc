/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * CUBEMMI_ISA(name) is that set's cubemmi_portable_name or cubemmi_avx2_name, and CUBEMMI_WITH_ISA its attribute. */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#include "epilogue.inc"
#include "register.inc"
#include "plane_vec.inc"
#include "../stage/pack.inc"
#include "../stage/unpack.inc"
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
