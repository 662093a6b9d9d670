// Constants for arithmetic in pairs of floats.
// Written by tools/generate_special.py; do not edit.
#pragma once

#include "core/special/polynomial.h"

// clang-format off
namespace jaxfix::special {

inline constexpr float kPairLn2High = 0x1.62e43p-1f;
inline constexpr float kPairLn2Low = -0x1.05c61p-29f;
inline constexpr float kPairPiSquaredHigh = 0x1.3bd3ccp+3f;
inline constexpr float kPairPiSquaredLow = 0x1.37c8bcp-22f;

// kLog32.
JAXFIX_COEFFICIENTS float kPairLog[] = {
      0x1p+1f, 0x1.555554p-1f, 0x1.999b2ap-2f, 0x1.241992p-2f, 0x1.e6a7e2p-3f};
JAXFIX_COEFFICIENTS float kPairLogLows[] = {
      0x1.9b431ap-35f, 0x1.170c8ap-27f};

// pi d cot(pi d) = (1/4 - z) / (1 - z) kPairCot(z), z = d^2, relative. Error of the fit: 2^-41.9.
JAXFIX_COEFFICIENTS float kPairCot[] = {
      0x1p+2f, -0x1.28d332p+0f, -0x1.18954ap-3f, -0x1.cd91c6p-6f, -0x1.ae9e4p-8f,
      -0x1.98e1acp-10f, -0x1.02963ap-11f};
JAXFIX_COEFFICIENTS float kPairCotLows[] = {
      -0x1.143f9p-40f, 0x1.b035bap-25f, -0x1.98ec4ep-30f};

// psi(y + 1/2) - ln(y) = R = 1/24 / (y^2 + kPairOffset - t) for y >= 1/2, with t = kPairDigamma(y);
// the error is that of R, over 1 + 2^20 t R^2. Error of the fit: 2^-41.6.
inline constexpr float kPairOffset = 0x1.666666p-3f;
inline constexpr float kPairOneOver24High = 0x1.555556p-5f;
inline constexpr float kPairOneOver24Low = -0x1.555556p-30f;
JAXFIX_COEFFICIENTS float kPairDigammaNumerator[] = {
      0x1.b42a64p-4f, 0x1.28a6c4p-2f, 0x1.74a4cp-3f, 0x1.f94478p-5f};
JAXFIX_COEFFICIENTS float kPairDigammaDenominator[] = {
      0x1.56df3ap-1f, 0x1.9e16bap+1f, 0x1.6b015cp+2f, 0x1.712feep+2f, 0x1.7b8012p+1f, 0x1p+0f};

// The same function as kTrigamma32(a), and not another fit. With y = a + 1/2, it is kPairOuter / (y
// + kPairShift + kPairInner / (y + kPairTrigamma(a))).
inline constexpr float kPairOuterHigh = 0x1p+0f;
inline constexpr float kPairOuterLow = 0x1.94627p-32f;
inline constexpr float kPairShift = 0x1.bf9f3p-24f;
inline constexpr float kPairInnerHigh = 0x1.555024p-4f;
inline constexpr float kPairInnerLow = 0x1.7e3ae8p-30f;
JAXFIX_COEFFICIENTS float kPairTrigammaNumerator[] = {
      0x1.f731dep+0f, 0x1.2e060ep+0f, 0x1.178e36p-2f, -0x1.2c8944p-10f};
JAXFIX_COEFFICIENTS float kPairTrigammaDenominator[] = {
      0x1.ce5b88p+2f, 0x1.36b3aep+3f, 0x1.4456e4p+2f, 0x1p+0f};

}  // namespace jaxfix::special
// clang-format on
