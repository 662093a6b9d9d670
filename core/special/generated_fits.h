// Minimax fits. Those named 32 serve float32 results, those named 64 float64.
// Written by tools/generate_special.py; do not edit.
#pragma once

#include "core/special/polynomial.h"

// clang-format off
namespace jaxfix::special {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
inline constexpr double kSqrtHalf = 0x1.6a09e667f3bcdp-1;
inline constexpr double kPiSquaredHigh = 0x1.3bd3cc9be45dep+3;
inline constexpr double kPiSquaredLow = 0x1.692b71366cc04p-51;
inline constexpr double kInversePiHigh = 0x1.45f306dc9c883p-2;
inline constexpr double kInversePiLow = -0x1.6b01ec5417056p-56;

// psi(1 + a) - ln(a + kLogShift) for a >= 0. Error of the fit: 2^-40.6.
inline constexpr double kLogShift = 0x1.cp+0;
JAXFIX_COEFFICIENTS double kDigamma32Numerator[] = {
      -0x1.5fe94743ea86p+4, -0x1.4d847bd9255acp+5, -0x1.e0e6dee5ec7edp+4, -0x1.3b23a3272e70fp+3,
      -0x1.3fffffff41824p+0};
JAXFIX_COEFFICIENTS double kDigamma32Denominator[] = {
      0x1.358df0ed8abf6p+4, 0x1.b787b9250c0dcp+5, 0x1.e520863407dap+5, 0x1.08ab25acd0d58p+5,
      0x1.212d939068a2dp+3, 0x1p+0};

// psi1(1 + a) for a >= 0, relative. Error of the fit: 2^-31.3.
JAXFIX_COEFFICIENTS double kTrigamma32Numerator[] = {
      0x1.64fa3bbd87bbcp+2, 0x1.a8485d919fa1ap+3, 0x1.9085d9a3a1933p+3, 0x1.64441b389a123p+2,
      0x1.0000000194627p+0};
JAXFIX_COEFFICIENTS double kTrigamma32Denominator[] = {
      0x1.b2085600ee898p+1, 0x1.a085395114162p+3, 0x1.3f075ba89a308p+4, 0x1.ec4181eefa117p+3,
      0x1.84441ba64f19dp+2, 0x1p+0};

// ln((1 + s) / (1 - s)) = s kLog32(s^2) for |s| <= 0.1716. Error of the fit: 2^-40.3.
JAXFIX_COEFFICIENTS double kLog32[] = {
      0x1.0000000019b43p+1, 0x1.55555445c3229p-1, 0x1.999b2aec6a2cep-2, 0x1.241991b52e392p-2,
      0x1.e6a7e2e5e9debp-3};

// pi d cot(pi d) from d^2 <= 1/4, weighted by 1 / (|d| + 1/4). Error of the fit: 2^-40.4.
JAXFIX_COEFFICIENTS double kCot32Numerator[] = {
      -0x1.0cf7f09923efp+7, 0x1.328112e928511p+9, -0x1.33243d2edbb5p+8, 0x1.b6caabad4d514p+4};
JAXFIX_COEFFICIENTS double kCot32Denominator[] = {
      -0x1.0cf7f0992423bp+7, 0x1.5525554cc044dp+7, -0x1.28b861b8a8dc3p+5, 0x1p+0};

// psi(y + 1/2) - ln(y) = R = 1/24 / (y^2 + kExcessOffset - kDigamma64(y)) for y >= 1/2; the error
// is that of R, over 1 + 2^11 R^2. Error of the fit: 2^-65.3.
inline constexpr double kExcessOffset = 0x1.6666666666666p-3;
inline constexpr double kOneOver24High = 0x1.5555555555555p-5;
inline constexpr double kOneOver24Low = 0x1.5555555555555p-59;
JAXFIX_COEFFICIENTS double kDigamma64Numerator[] = {
      0x1.2841e904f6082p-2, 0x1.6a7f1391ba26bp+3, 0x1.33948de4d6b68p+6, 0x1.917bd5c4bc7f9p+6,
      0x1.12c6bb6d04eb6p+6, 0x1.c9a352843f3bfp+4, 0x1.d647ab768a9cp+2, 0x1.141acc944e5cfp+0,
      0x1.f8edf895bb515p-5};
JAXFIX_COEFFICIENTS double kDigamma64Denominator[] = {
      0x1.c3347e9c19c43p+0, 0x1.2cb6c0ff452a5p+6, 0x1.3f1f7a8344401p+9, 0x1.ab5475dbd6cbp+10,
      0x1.3086917976a99p+11, 0x1.0d7a86fe738f7p+11, 0x1.39512e4e7ce96p+10, 0x1.e4925fc26dda7p+8,
      0x1.e18e356a440cbp+6, 0x1.17f8975dbb353p+4, 0x1p+0};

// psi1(1 + a) = 1 / (a + 1/2 + kTrigamma64(a)) for a >= 0, relative. Error of the fit: 2^-56.3.
JAXFIX_COEFFICIENTS double kTrigamma64Numerator[] = {
      0x1.fe3326d614f43p+5, 0x1.2c896b4d53ba2p+7, 0x1.40ff1eca25f61p+7, 0x1.8e72b02fad0b5p+6,
      0x1.3503fcb4314cep+5, 0x1.2b68209cc7282p+3, 0x1.50ab6ed50aedp+0, 0x1.5555555549135p-4};
JAXFIX_COEFFICIENTS double kTrigamma64Denominator[] = {
      0x1.277435db728bep+9, 0x1.f4b1b7eaa1176p+10, 0x1.790fb1cfe76d5p+11, 0x1.48e344b4eb193p+11,
      0x1.6bb6b1991f01dp+10, 0x1.05de5b59b228cp+9, 0x1.e1bd546463e04p+6, 0x1.0480931f78dd9p+4,
      0x1p+0};

// pi d cot(pi d) = (1/4 - z) / (1 - z) (4 + z (kCotSlope + z kCot64(z))) for z = d^2 <= 1/4,
// relative. Error of the fit: 2^-71.7.
inline constexpr double kCotSlopeHigh = -0x1.28d3312983e99p+0;
inline constexpr double kCotSlopeLow = -0x1.95be09bdb499p-56;
JAXFIX_COEFFICIENTS double kCot64[] = {
      -0x1.18954703bf061p-3, -0x1.cd941f8f2160cp-6, -0x1.ae3514da0b95p-8,
      -0x1.a241d1d6565aep-10, -0x1.9d5612c95657cp-12, -0x1.9b3e1725e4285p-14,
      -0x1.9a1fa1be13764p-16, -0x1.9d2a668d5e6dp-18, -0x1.7846c3a61a0eap-20,
      -0x1.2c66c570d647fp-21};

// ln(1 + r) = r + r^2 kLog64(r) for |r| <= 0.00625. Error of the fit: 2^-66.6.
JAXFIX_COEFFICIENTS double kLog64[] = {
      -0x1.0000000000002p-1, 0x1.555555555556cp-2, -0x1.fffffffc50457p-3, 0x1.99999992af1d3p-3,
      -0x1.55592c64e95p-3, 0x1.2496d61e66a7ap-3};

// psi(kRoot + t) = t (kRootSlope + t kNearRoot(t)), |t| <= kRootRadius. Error of the fit: 2^-65.6.
inline constexpr double kRootRadius = 0x1p-5;
inline constexpr double kRootHigh = 0x1.762d86356be3fp+0;
inline constexpr double kRootLow = 0x1.b86a722197829p-54;
inline constexpr double kRootLowest = 0x1.e0d62a6be90c7p-109;
inline constexpr double kRootSlopeHigh = 0x1.ef72bc8ee38acp-1;
inline constexpr double kRootSlopeLow = -0x1.384eb76bbbf14p-55;
JAXFIX_COEFFICIENTS double kNearRoot[] = {
      -0x1.c563b54aa1a35p-2, 0x1.08b4294d5037p-2, -0x1.4fc1317257d5ap-3, 0x1.b9a5b6379640ep-4,
      -0x1.27baba26dcb28p-4, 0x1.8fcdf6e1d6194p-5, -0x1.0fa7dffc4e5d1p-5, 0x1.72a9664c5fb52p-6,
      -0x1.fa217df9ad533p-7};

}  // namespace jaxfix::special
// clang-format on
