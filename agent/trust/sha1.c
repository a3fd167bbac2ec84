#include "agent/trust/sha1.h"

#include "util/bytes.h"

#define BLOCK_SIZE 64
#define ROUNDS 80

static uint32_t rotate(uint32_t word, int bits)
{
	return word << bits | word >> (32 - bits);
}

static uint32_t mix(size_t round, uint32_t b, uint32_t c, uint32_t d)
{
	if (round < 20)
		return ((b & c) | (~b & d)) + 0x5a827999;
	if (round >= 40 && round < 60)
		return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
	return (b ^ c ^ d) + (round < 40 ? 0x6ed9eba1 : 0xca62c1d6);
}

static void add_block(uint32_t state[5], const char *block)
{
	uint32_t w[ROUNDS], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];

	for (size_t i = 0; i < ROUNDS; i++) {
		w[i] = i < 16 ? load_be32(block + 4 * i)
			      : rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);

		uint32_t next = rotate(a, 5) + mix(i, b, c, d) + e + w[i];

		e = d;
		d = c;
		c = rotate(b, 30);
		b = a;
		a = next;
	}
	state[0] += a;
	state[1] += b;
	state[2] += c;
	state[3] += d;
	state[4] += e;
}

void sha1(struct buf *message, uint8_t digest[SHA1_SIZE])
{
	uint32_t state[5] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0 };
	uint8_t bits[8];

	store_be64(bits, (uint64_t)message->len * 8);
	buf_add_byte(message, 0x80);
	while ((message->len + sizeof(bits)) % BLOCK_SIZE)
		buf_add_byte(message, 0);
	buf_add(message, bits, sizeof(bits));
	for (size_t at = 0; at < message->len; at += BLOCK_SIZE)
		add_block(state, message->data + at);
	for (size_t i = 0; i < ARRAY_SIZE(state); i++)
		store_be32(digest + 4 * i, state[i]);
}
