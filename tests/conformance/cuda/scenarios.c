#include "../backend.h"

const scenario backend_scenarios[] = {{NULL, NULL}};
