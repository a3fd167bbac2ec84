/* Big-endian integers at any alignment. */
#ifndef ESQ_UTIL_BYTES_H
#define ESQ_UTIL_BYTES_H

#include <stdint.h>

static inline uint32_t load_be32(const void *from)
{
	const uint8_t *b = from;

	return (uint32_t)b[0] << 24 | (uint32_t)b[1] << 16 | (uint32_t)b[2] << 8 | b[3];
}

static inline uint64_t load_be64(const void *from)
{
	return (uint64_t)load_be32(from) << 32 | load_be32((const uint8_t *)from + 4);
}

static inline void store_be32(void *to, uint32_t value)
{
	uint8_t *b = to;

	b[0] = (uint8_t)(value >> 24);
	b[1] = (uint8_t)(value >> 16);
	b[2] = (uint8_t)(value >> 8);
	b[3] = (uint8_t)value;
}

static inline void store_be64(void *to, uint64_t value)
{
	store_be32(to, (uint32_t)(value >> 32));
	store_be32((uint8_t *)to + 4, (uint32_t)value);
}

#endif
