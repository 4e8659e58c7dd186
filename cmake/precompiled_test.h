// What tests need beyond precompiled.h.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
