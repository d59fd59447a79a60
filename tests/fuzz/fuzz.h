/* fuzz.h - what the libFuzzer targets share. Each target defines the first two functions. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

/* Runs once, and calls fuzz_seed() with well-formed inputs that the project's own code made. */
void fuzz_set_up(void);

/* Aborts if the input makes the code under test break a promise. */
void fuzz_one(const uint8_t *data, size_t size);

void fuzz_seed(const void *data, size_t size);

/* A folder that is removed at exit. */
const char *fuzz_scratch(void);

/* Targets that take several parts read each as a u16 size and that many bytes. Every part is a
 * block of memory of its own, so that the sanitizer sees a read past its end. */
GPtrArray *fuzz_split(const uint8_t *data, size_t size); /* Of GBytes. */
void fuzz_seed_parts(const GPtrArray *parts);

/* For LLVMFuzzerCustomMutator(), where each part is a message of this type. */
size_t fuzz_mutate_messages(const ProtobufCMessageDescriptor *type, uint8_t *data, size_t size,
                            size_t max_size, unsigned seed);

size_t fuzz_join(const GPtrArray *parts, uint8_t *data, size_t max_size); /* Those that fit. */

/* libFuzzer's side. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
