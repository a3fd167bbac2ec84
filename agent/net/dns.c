#include "agent/net/dns.h"

#include <ctype.h>
#include <string.h>

#include "util/bytes.h"

#define HEADER_SIZE 12
#define LABEL_MAX 63
#define NAME_MAX_LEN 253
#define TYPE_AND_CLASS_SIZE 4
#define ADDRESS_IN_INTERNET 0x00010001U
#define LIFE_S 60
#define LOOPBACK 0x7f000001U

/* There are far more addresses than names, so that a forgotten one is long out of use. */
#define FIRST_STAND_IN 0xc6122000U
#define STAND_IN_COUNT (14 * DNS_NAME_LIMIT)

enum {
	IS_REPLY = 0x80,
	OPCODE = 0x78,
	WANTS_RECURSION = 0x01,
	HAS_RECURSION = 0x80
};
enum {
	MALFORMED = 1,
	NO_SUCH_NAME = 3
};

static struct stand_in {
	char *name;
	uint32_t address;
} stand_ins[DNS_NAME_LIMIT];

static uint32_t stand_in_for(const char *name)
{
	static uint32_t next;

	for (size_t i = 0; i < DNS_NAME_LIMIT && stand_ins[i].name; i++)
		if (strcmp(stand_ins[i].name, name) == 0)
			return stand_ins[i].address;

	struct stand_in *made = &stand_ins[next % DNS_NAME_LIMIT];

	free(made->name);
	*made = (struct stand_in){ xstrdup(name), FIRST_STAND_IN + next };
	next = (next + 1) % STAND_IN_COUNT;
	return made->address;
}

const char *dns_name_of(uint32_t address)
{
	const struct stand_in *found = &stand_ins[(address - FIRST_STAND_IN) % DNS_NAME_LIMIT];

	return found->address == address ? found->name : NULL;
}

/* Returns where the question ends, or 0. A byte that no host name has is read as a space. */
static size_t read_question(const uint8_t *query, size_t len, char name[NAME_MAX_LEN + 1])
{
	size_t at = HEADER_SIZE, name_len = 0;

	while (at < len && query[at]) {
		size_t left = query[at++];

		if (left > LABEL_MAX || left > len - at ||
		    name_len + !!name_len + left > NAME_MAX_LEN)
			return 0;
		if (name_len)
			name[name_len++] = '.';
		for (; left; left--, at++) {
			bool is_usual = isalnum(query[at]) || query[at] == '-' || query[at] == '_';

			name[name_len++] = (char)(is_usual ? tolower(query[at]) : ' ');
		}
	}
	name[name_len] = '\0';
	return len - at > TYPE_AND_CLASS_SIZE ? at + 1 + TYPE_AND_CLASS_SIZE : 0;
}

static bool is_in_domain(const char *name, const char *top)
{
	const char *dot = strrchr(name, '.');

	return strcmp(dot ? dot + 1 : name, top) == 0;
}

static bool may_exist(const char *name)
{
	return *name && !strchr(name, ' ') && !is_in_domain(name, "arpa") &&
	       !is_in_domain(name, "invalid");
}

size_t dns_answer(const uint8_t *query, size_t len, uint8_t reply[DNS_REPLY_MAX])
{
	char name[NAME_MAX_LEN + 1];

	if (len < HEADER_SIZE || query[2] & IS_REPLY)
		return 0;

	bool asks_one = !(query[2] & OPCODE) && query[4] == 0 && query[5] == 1;
	size_t end = asks_one ? read_question(query, len, name) : 0;

	memcpy(reply, query, MAX(end, HEADER_SIZE));
	memset(reply + 4, 0, HEADER_SIZE - 4);
	reply[2] = IS_REPLY | (query[2] & (OPCODE | WANTS_RECURSION));
	reply[3] = HAS_RECURSION | (!end ? MALFORMED : may_exist(name) ? 0 : NO_SUCH_NAME);
	reply[5] = end != 0;
	if (reply[3] != HAS_RECURSION ||
	    load_be32(query + end - TYPE_AND_CLASS_SIZE) != ADDRESS_IN_INTERNET)
		return MAX(end, HEADER_SIZE);

	/* Its first two bytes point back to the question's name. */
	uint8_t answer[16] = { 0xc0, HEADER_SIZE, [3] = 1, [5] = 1, [9] = LIFE_S, [11] = 4 };

	store_be32(answer + 12, is_in_domain(name, "localhost") ? LOOPBACK : stand_in_for(name));
	memcpy(reply + end, answer, sizeof(answer));
	reply[7] = 1;
	return end + sizeof(answer);
}
