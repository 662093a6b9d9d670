// Series for digamma's last resort, three doubles to a coefficient.
// Written by tools/generate_special.py; do not edit.
#pragma once

#include "core/special/polynomial.h"

// clang-format off
namespace jaxfix::special {

// psi(y + 1/2) - ln(y) = w series(w), w = 1 / y^2, y >= kAsymptoticFrom.
inline constexpr double kAsymptoticFrom = 0x1p+4;
JAXFIX_INLINE Series digamma_series() {
  static constexpr double kValues[] = {
      0x1.5555555555555p-5, 0x1.5555555555555p-59, 0x1.5555555555555p-113,
      -0x1.ddddddddddddep-8, 0x1.1111111111111p-63, 0x1.1111111111111p-119,
      0x1.f7df7df7df7dfp-9, 0x1.f7df7df7df7dfp-63, 0x1.f7df7df7df7dfp-117,
      -0x1.0eeeeeeeeeeefp-8, 0x1.1111111111111p-64, 0x1.1111111111111p-120,
      0x1.ef83e0f83e0f8p-8, 0x1.f07c1f07c1f08p-63, -0x1.f07c1f07c1f08p-118,
      -0x1.596a66a66a66ap-6, -0x1.9a99a99a99a9ap-60, 0x1.5995995995996p-114,
      0x1.554aaaaaaaaabp-4, -0x1.5555555555555p-58, -0x1.5555555555555p-112,
      -0x1.c5e25a1a1a1a2p-2, 0x1.7979797979798p-56, -0x1.a1a1a1a1a1a1ap-110,
      0x1.86e7364601918p+1, 0x1.918064601918p-57, 0x1.918064601918p-111, -0x1.a74c702b35aebp+4,
      -0x1.ad759ad759ad7p-51, -0x1.66b5d66b5d66bp-105, 0x1.1975c34328cfcp+8,
      0x1.28cfc4a33f129p-46, -0x1.81dae6076b982p-101, -0x1.c2f052df85a9ap+11,
      0x1.5995995995996p-43, -0x1.9a99a99a99a9ap-97, 0x1.ac5729d47f155p+15,
      0x1.5555555555555p-39, 0x1.5555555555555p-93, -0x1.dc0b1a217a7e2p+19,
      0x1.73ef85973ef86p-35, -0x1.a3041e9a3041fp-89, 0x1.31fad7c263e94p+24,
      -0x1.17e77ff85f9ep-31, 0x1.e8188007a062p-91, -0x1.c280563806cb2p+28,
      0x1.5697979797979p-29, 0x1.e5e5e5e5e5e5ep-83, 0x1.7892edfd390bep+33,
      -0x1.a9a5555555555p-23, -0x1.5555555555555p-77, -0x1.62b8b44625798p+38,
      0x1.755f8a849cf06p-17, -0x1.b5ed8c3e9b5eep-71, 0x1.76024c215172ap+43,
      -0x1.ed980f9aaaaabp-11, 0x1.5555555555555p-65, -0x1.b6c0dfed25e83p+48,
      -0x1.336ef7e00decap-7, -0x1.ef651ef651ef6p-62, 0x1.1cca39b77a741p+54,
      -0x1.148485e8b87e8p-1, 0x1.6a7281bc185aap-55, -0x1.97212d8cc0d12p+59,
      0x1.7374bf7459c06p+3, 0x1.e6c56134af1e7p-52, 0x1.3f0cb06b17d89p+65, 0x1.fdda5ae3a3325p+10,
      0x1.b3f8bcd29c245p-44, -0x1.1101d96823ebfp+71, -0x1.9da6fdb69a56cp+15,
      0x1.0f477f9d9f7fap-39, 0x1.fc474bdd53c1p+76, 0x1.6c38edf0ae893p+22, 0x1.f6d9964d9364ep-32,
      -0x1.007db56db95ddp+83, 0x1.6a9d4eb6f4386p+28, -0x1.d6a001d579661p-26,
      0x1.17c6dd28a9378p+89, -0x1.b7d3e201c76eep+33, -0x1.3d462ffc624d5p-21,
      -0x1.48df88a383ad8p+95, 0x1.80fbeb998fc41p+40, -0x1.17ef974ac421ap-14,
      0x1.9f7b3fa37f314p+101, -0x1.06fc6f5ba3249p+46, -0x1.d5541313664e1p-9,
      -0x1.195c16c40d563p+108, 0x1.5ad8ca4b27836p+52, 0x1.35b3541f3590fp-4,
      0x1.97922eafb5d17p+114, -0x1.d825789c4c18ep+59, -0x1.bb1c6f5923ad2p+1,
      -0x1.3b0a43def5904p+121, 0x1.e4e07021038bdp+66, -0x1.2a3cc4c6a3c19p+9,
      0x1.035a171273534p+128, -0x1.dda717a550f18p+74, -0x1.3a548fcd8fb63p+19,
      -0x1.c5e89f1fd242ep+134, 0x1.e1a2ba780637ep+79, 0x1.c34785a9300dbp+24};
  return {kValues, {15, 5}, {34, 12}};
}

// ln((1 + s) / (1 - s)) = s series(s^2) for |s| <= 0.1716.
JAXFIX_INLINE Series log_series() {
  static constexpr double kValues[] = {
      0x1p+1, 0x0p+0, 0x0p+0, 0x1.5555555555555p-1, 0x1.5555555555555p-55,
      0x1.5555555555555p-109, 0x1.999999999999ap-2, -0x1.999999999999ap-56,
      0x1.999999999999ap-110, 0x1.2492492492492p-2, 0x1.2492492492492p-56,
      0x1.2492492492492p-110, 0x1.c71c71c71c71cp-3, 0x1.c71c71c71c71cp-57,
      0x1.c71c71c71c71cp-111, 0x1.745d1745d1746p-3, -0x1.745d1745d1746p-58,
      0x1.745d1745d1746p-113, 0x1.3b13b13b13b14p-3, -0x1.3b13b13b13b14p-57,
      0x1.3b13b13b13b14p-111, 0x1.1111111111111p-3, 0x1.1111111111111p-59,
      0x1.1111111111111p-115, 0x1.e1e1e1e1e1e1ep-4, 0x1.e1e1e1e1e1e1ep-60,
      0x1.e1e1e1e1e1e1ep-116, 0x1.af286bca1af28p-4, 0x1.af286bca1af28p-58,
      0x1.af286bca1af28p-112, 0x1.8618618618618p-4, 0x1.8618618618618p-58,
      0x1.8618618618618p-112, 0x1.642c8590b2164p-4, 0x1.642c8590b2164p-59,
      0x1.642c8590b2164p-114, 0x1.47ae147ae147bp-4, -0x1.eb851eb851eb8p-60,
      -0x1.47ae147ae147bp-114, 0x1.2f684bda12f68p-4, 0x1.2f684bda12f68p-58,
      0x1.2f684bda12f68p-112, 0x1.1a7b9611a7b96p-4, 0x1.1a7b9611a7b96p-60,
      0x1.1a7b9611a7b96p-116, 0x1.0842108421084p-4, 0x1.0842108421084p-59,
      0x1.0842108421084p-114, 0x1.f07c1f07c1f08p-5, -0x1.f07c1f07c1f08p-60,
      0x1.f07c1f07c1f08p-115, 0x1.d41d41d41d41dp-5, 0x1.075075075075p-59,
      0x1.d41d41d41d41dp-113, 0x1.bacf914c1badp-5, -0x1.bacf914c1badp-59, 0x1.bacf914c1badp-113,
      0x1.a41a41a41a41ap-5, 0x1.069069069069p-59, 0x1.a41a41a41a41ap-113, 0x1.8f9c18f9c18fap-5,
      -0x1.f3831f3831f38p-60, -0x1.8f9c18f9c18fap-115, 0x1.7d05f417d05f4p-5,
      0x1.7d05f417d05f4p-61, 0x1.7d05f417d05f4p-117, 0x1.6c16c16c16c17p-5,
      -0x1.f49f49f49f49fp-60, -0x1.27d27d27d27d2p-114, 0x1.5c9882b931057p-5,
      0x1.310572620ae4cp-60, 0x1.0572620ae4c41p-114, 0x1.4e5e0a72f0539p-5,
      0x1.e0a72f0539783p-59, -0x1.8d0fac687d634p-113};
  return {kValues, {17, 8}, {25, 15}};
}
JAXFIX_INLINE const double* ln2_parts() {
  static constexpr double kValues[] = {
      0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56, 0x1.7b57a079a1934p-111};
  return kValues;
}

// cos(pi d) and sin(pi d) / (pi d) from d^2 <= 1/4.
JAXFIX_INLINE Series cos_series() {
  static constexpr double kValues[] = {
      0x1p+0, 0x0p+0, 0x0p+0, -0x1.3bd3cc9be45dep+2, -0x1.692b71366cc04p-52,
      -0x1.8358e10acd48p-106, 0x1.03c1f081b5ac4p+2, -0x1.32b33f87fc145p-52,
      0x1.a2538125c8c3bp-106, -0x1.55d3c7e3cbffap+0, 0x1.d582920937625p-59,
      0x1.3a0552de6d0a3p-114, 0x1.e1f506891babbp-3, -0x1.7362f495c096dp-60,
      -0x1.7f2317ba266c9p-118, -0x1.a6d1f2a204a8cp-6, 0x1.5961232276df6p-60,
      0x1.70cc52816cd1bp-116, 0x1.f9d38a3763cc3p-10, -0x1.c8a14c8bd6bc5p-64,
      0x1.22e31df5ce2f4p-119, -0x1.b6e24f44b128fp-14, -0x1.6de1e0a0c23b9p-69,
      0x1.a6779b29d746fp-127, 0x1.20c62c2f2d7f5p-18, -0x1.5a3cd1a11c7a2p-72,
      0x1.a6943fd21ba75p-126, -0x1.2a0c591af8314p-23, -0x1.215803afbd5f8p-77,
      0x1.40cb9eb39ab24p-131, 0x1.ef6e308d6d1c4p-29, -0x1.c5f7779fbdd48p-83,
      -0x1.e91e4f8b5cfeep-137, -0x1.52ae4120fde27p-34, 0x1.76dd247cd9002p-88,
      -0x1.7b88a759fa50ap-142, 0x1.838d8f43218p-40, -0x1.453680e7f5659p-96,
      0x1.bd4edb8272733p-150, -0x1.789d662bb5482p-46, -0x1.01d70ae199b04p-104,
      -0x1.f1f592ffb401bp-158, 0x1.3aab85bac2365p-52, -0x1.b618dab265a9p-107,
      -0x1.ee19c3ed4a36p-161, -0x1.c8ed0a80ad0c3p-59, -0x1.b4eedfa1adc15p-116,
      -0x1.070def7326d6p-171, 0x1.22f26dacf7fd9p-65, -0x1.60e8910f1c33p-119,
      0x1.d51c07ed6b0e4p-173, -0x1.47970e6d24716p-72, -0x1.b8f02c1edab88p-127,
      -0x1.f8549eab2b08bp-181, 0x1.487352263c208p-79, -0x1.d2871efaca429p-133,
      0x1.33681b9de9e21p-187, -0x1.271df64666882p-86, 0x1.5fd4b0227e8bap-142,
      -0x1.30b5e70a1df56p-197};
  return {kValues, {16, 9}, {20, 15}};
}
JAXFIX_INLINE Series sinc_series() {
  static constexpr double kValues[] = {
      0x1p+0, 0x0p+0, 0x0p+0, -0x1.a51a6625307d3p+0, -0x1.1873d8912200cp-55,
      0x1.4c68528ddc956p-109, 0x1.9f9cb402bc46cp-1, 0x1.487acd8cd312cp-55,
      -0x1.2bc195ed7d8dcp-110, -0x1.86a8e4720db67p-3, 0x1.461b9cb783f4cp-58,
      -0x1.a06d558265edp-113, 0x1.ac6805cf350a6p-6, 0x1.7494ad340e176p-61,
      -0x1.5490f8a5777cfp-121, -0x1.33816aa4607abp-9, -0x1.9073895b4c74dp-63,
      -0x1.a09655cd4f125p-121, 0x1.374719fab3915p-13, 0x1.0e61a9828f8c2p-67,
      -0x1.10238c5b5100fp-123, -0x1.d42498d1ce099p-18, 0x1.1ababb65fecf3p-72,
      -0x1.474047a0bd174p-126, 0x1.0fc992ff39e13p-22, 0x1.c9302ba499e77p-76,
      -0x1.7ecf11c22355ap-134, -0x1.f5f9d970ca6dfp-28, 0x1.aaa1a2bd821cbp-83,
      0x1.48ba12333a96p-138, 0x1.79788684225eap-33, 0x1.50c98c7a1a08cp-87,
      -0x1.633a60d45cf21p-142, -0x1.d7353939082fep-39, -0x1.9704c5a23d371p-95,
      -0x1.77d71dc839678p-149, 0x1.f0115b37351ebp-45, 0x1.ac6970599cfe4p-99,
      -0x1.5d057c51230e5p-153, -0x1.be5bbb762c2f9p-51, 0x1.7ab6cd5e57341p-107,
      0x1.50b06aab5eccap-164, 0x1.5b38da2f2e943p-57, 0x1.305663fab5b72p-113,
      -0x1.3999f702d8bdcp-167, -0x1.d7aa5d6c0d77fp-64, -0x1.758a0fc166b86p-122,
      -0x1.d5bbcde2389aep-176, 0x1.1a216298364b3p-70, 0x1.e96ff7c8d7aaep-127,
      0x1.c3a363b8e9976p-182, -0x1.2b82cb5c79173p-77, -0x1.965f2a1cbbc21p-131,
      -0x1.1d8f31fb950f4p-186, 0x1.1c10b5c034007p-84, -0x1.e682b30269bdp-138,
      -0x1.61e42341e1113p-193, -0x1.e44b6cc24c5c2p-92, 0x1.ffee3b21d804cp-146,
      0x1.f924f68c427a8p-201};
  return {kValues, {15, 9}, {20, 14}};
}

}  // namespace jaxfix::special
// clang-format on
