/* The groups of shapes. */
#include "shape.h"

#define GPT2_LAYERS "Mx2304x768,Mx768x768,Mx3072x768,Mx768x3072"
#define GPT2_LOGITS "Mx50304x768"
#define LLAMA_LAYERS "Mx1024x4096,Mx4096x4096,Mx6144x4096,Mx14336x4096,Mx4096x14336"
#define LLAMA_LOGITS "Mx128256x4096"
#define DECODE_ROWS "1,2,4,8,16,32,64,128"
#define ODD_CUBES "127,511,1023,2047,4095"
#define UNPADDED_LOGITS "4096x50257x768,16x50257x768"
#define OTHER_TYPES "e4m3,i8,tf32,f32,f64"
#define NARROW_CUBES "48,96,200,512,1000,2048"
#define NARROW_LAYERS "Mx3072x768,Mx768x3072,Mx4096x4096"
#define REALS "f32,f64"
#define LAYOUTS "NN,NT,TN,TT"
#define HOST_SIZES "16x4096x4096,1024"

static const bench_family cpu_families[] = {
    {"small", "8,16,32,64,128", NULL, "f32,f64", "NN", NULL},
    {"square", "256,512,1024,2048", NULL, "f32,f64", "NN", NULL},
    {"huge", "4096,8192", NULL, "f32", "NN", NULL},
    {"layouts", "512", NULL, "f32", "NT,TN,TT", NULL},
    {"odd", "17x19x23,97,255x257x259,1023x1025x1027,2048x2048x33,33x35x16385", NULL, "f32", "NN", NULL},
    {"prefill", GPT2_LAYERS "," GPT2_LOGITS, "256", "f32", "NT", NULL},
    {"prefill", LLAMA_LAYERS, "512", "f32", "NT", NULL},
    {"decode", GPT2_LAYERS "," GPT2_LOGITS ",Mx4096x4096,Mx14336x4096", "1,4,16", "f32", "NT", NULL},
    {"decode", "Mx4096x4096", "1,16", "f32", "NN", NULL},
    {"attention", "12x1024x1024x64,8x4x4096x128", NULL, "f32", "NT", "cold"},
    {"attention", "12x1024x64x1024,8x4x128x4096", NULL, "f32", "NN", "cold"},
    {"skinny", "4096x1x4096,4096x16x1024,2048x2048x8", NULL, "f32", "NN", NULL},
    {"batches", "16384x8x8x8,4096x32x32x32", NULL, "f32", "NN,NT", NULL},
    {"narrow", NARROW_CUBES, NULL, "bf16,f16", "NN,NT", "f32-out"},
    {"narrow", NARROW_CUBES, NULL, "i8,u8:i8", "NN,NT", NULL},
    {"narrow", NARROW_LAYERS, "1,16,256", "bf16,f16", "NT", "f32-out"},
    {"narrow", NARROW_LAYERS, "1,16,256", "i8,u8:i8", "NT", NULL},

    /* What a BLAS is given. */
    {"large", "16*500-1500x500-1500x500-1500", NULL, REALS, LAYOUTS, "blas"},
    {"thin", "6*5000-50000x2-32x2-32,6*2-32x5000-50000x2-32", NULL, REALS, LAYOUTS, "blas"},
    {"thin", "6*2-48x2-48x10000-100000", NULL, REALS, LAYOUTS, "blas"},
    {"thin", "6*500-2000x500-2000x1-16", NULL, REALS, LAYOUTS, "blas,accumulate"},
    {"thin", "6*1x200-4000x200-4000,6*200-4000x1x200-4000", NULL, REALS, LAYOUTS, "blas"},
    {"thin", "6*32-256x196-12544x27-1152", NULL, REALS, "NN", "blas"},
    {"tiny", "30*2-64x2-64x2-64", NULL, REALS, LAYOUTS, "blas,padded?"},
    {"tiny", "20*2-64x2-64x2-64", NULL, REALS, LAYOUTS, "planned"},
    {"tiny", "20*500-2000x2-32x2-32x2-32", NULL, REALS, "NN,NT", NULL},
    {"random", "120*1-2000x1-2000x1-2000", NULL, REALS, LAYOUTS, "blas,padded?,accumulate?"},
    {"threads", "12*96-1024x96-1024x96-1024,6*1-16x512-4096x512-4096", NULL, REALS, "NN,NT", "blas,pool?"},
    {"threads", "6*8-64x8-64x20000-60000", NULL, REALS, "NN,NT,TN", "blas,pool?"},
};

static const bench_family gpu_families[] = {
    {"large", "4096,8192", NULL, "bf16,f16", "NN,NT,TN,TT", NULL},
    {"medium", "512,768,1024,1536,2048", NULL, "bf16", "NN,NT", NULL},
    {"prefill", GPT2_LAYERS, "4096", "bf16", "NT", "bias"},
    {"prefill", GPT2_LOGITS, "4096", "bf16", "NT", NULL},
    {"prefill", LLAMA_LAYERS, "512,4096", "bf16", "NT", NULL},
    {"decode", GPT2_LAYERS "," GPT2_LOGITS "," LLAMA_LAYERS "," LLAMA_LOGITS, DECODE_ROWS, "bf16", "NT", NULL},
    {"unaligned", ODD_CUBES "," UNPADDED_LOGITS, NULL, "bf16", "NT", NULL},
    {"unaligned", "4096x768x50257", NULL, "bf16", "NN", NULL},
    {"unaligned", "256,2048", NULL, "bf16", "NN", "odd-pitch"},
    {"unaligned", "1024", NULL, "bf16", "NT", "shifted"},
    {"unaligned", ODD_CUBES "," UNPADDED_LOGITS, NULL, "bf16", "NT", "no-workspace"},
    {"batches", "32768x8x8x8,32768x16x16x16,16384x32x32x32", NULL, "bf16,f32", "NN", "cold"},
    {"attention", "48x1024x1024x64,32x512x4096x128,64x4x4096x128", NULL, "bf16", "NT", "cold"},
    {"attention", "48x1024x64x1024,32x512x128x4096,64x4x128x4096", NULL, "bf16", "NN", "cold"},
    {"long-k", "768x768x65536", NULL, "bf16", "TN", "accumulate"},
    {"long-k", "16x16x65536", NULL, "bf16,f32", "NT", "cold"},
    {"types", "2048,4096", NULL, "tf32,i8,e4m3", "NT", NULL},
    {"types", "2048,4096", NULL, "f64,f32", "NN,NT", NULL},
    {"gelu", "Mx3072x768,Mx14336x4096", "16,1024,4096", "bf16", "NT", "bias,gelu"},
    {"grouped", "64xMx2816x2048,64xMx2048x1408", "8,64,512", "bf16", "NT", "grouped"},
    {"pointers", "16384x16x16x16,4096x64x64x64,64x512x512x512,48x1024x1024x64", NULL, "bf16", "NT", "pointers,cold"},
    {"invariant", "Mx4096x4096,Mx4096x14336", "1,16,128,4096", "bf16", "NT", "invariant"},
    {"host", HOST_SIZES, NULL, "bf16", "NT", "host-time"},
    {"host", HOST_SIZES, NULL, "bf16", "NT", "host-time,one-call"},
    {"small", "16,32,64,128,256", NULL, "bf16,f32", "NN", NULL},

    /* For refitting the cost model. A sweep may be cut short, so every type comes once before any comes in detail. */
    {"model", "1024,2048,512x4096x4096,4096", NULL, "bf16", "NT", NULL},
    {"model", "Mx4096x4096", "1,16,128", "bf16", "NT", NULL},
    {"model", "2048,16x4096x4096", NULL, "f16," OTHER_TYPES, "NT", NULL},
    {"model", "Mx4096x4096", "1,16,512", "bf16:q4_0,f32:q8_0", "NT", NULL},
    {"model", "1023,16x50257x768", NULL, "bf16", "NT", NULL},
    {"model", "4096x3072x768", NULL, "bf16", "NT", "bias,gelu"},
    {"model", "128x128x65536,256,4096x32x32x32", NULL, "bf16", "NT", NULL},
    {"model", "512,768,1536", NULL, "bf16", "NT", NULL},
    {"model", GPT2_LAYERS, "4096,8,64", "bf16", "NT", "bias"},
    {"model", "Mx1024x4096,Mx6144x4096,Mx14336x4096,Mx4096x14336", "512,4,32", "bf16", "NT", NULL},
    {"model", "512,1024,1x4096x4096", NULL, OTHER_TYPES, "NT", NULL},
    {"model", "Mx14336x4096", "1,4,64", "bf16:q8_0,f32:q4_0", "NT", NULL},
    {"model", "1024,16x4096x4096", NULL, "bf16,f32", "NN,TN", NULL},
    {"model", "256,2048", NULL, "bf16,f32", "NN", "odd-pitch"},
    {"model", "511,2047,16x50257x767", NULL, "bf16", "NT", "no-workspace"},
    {"model", "48x1024x1024x64,32x512x128x4096,16384x16x16x16,64", NULL, "bf16,f32", "NT", NULL},
    {"model", "2048x2048x256", NULL, "bf16", "NT", "f32-out,accumulate"},
    {"model", "768x768x65536", NULL, "bf16", "TN", "accumulate"},
    {"model", "64xMx2816x2048", "8,64", "bf16", "NT", "grouped"},
    {"model", "4096", NULL, "f16,tf32,i8,e4m3", "NT", NULL},
    {"model", "8192", NULL, "bf16", "NT", NULL},
};

const bench_catalogue cpu_catalogue = {.families = cpu_families,
                                       .count = COUNT_OF(cpu_families),
                                       .optional_groups = "huge,narrow,large,thin,tiny,random,threads",
                                       .default_type = "f32",
                                       .default_timeout = "0"};
const bench_catalogue gpu_catalogue = {.families = gpu_families,
                                       .count = COUNT_OF(gpu_families),
                                       .optional_groups = "model",
                                       .sweep_groups = "model",
                                       .default_type = "bf16",
                                       .default_timeout = "5"};
