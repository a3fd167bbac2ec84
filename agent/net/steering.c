#include "agent/net/steering.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/bpf.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/syscall.h>

#include "agent/net/dns.h"
#include "util/buf.h"

#define OWN_ADDRESS_LIMIT 4096

/* Registers: a result, arguments, two that outlast a call, and the top of the stack. */
enum {
	RESULT,
	FIRST,
	SECOND,
	THIRD,
	LOOKUP = 6,
	SOCKET,
	STACK = 10
};

/* clang-format off */
#define COPY(to, from) { BPF_ALU64 | BPF_MOV | BPF_X, to, from }
#define COMPUTE(how, to, value) { BPF_ALU64 | (how) | BPF_K, to, 0, 0, value }
#define READ(field) \
	{ BPF_LDX | BPF_MEM | BPF_W, SECOND, LOOKUP, offsetof(struct bpf_sk_lookup, field) }
#define SET_KEY { BPF_STX | BPF_MEM | BPF_W, STACK, SECOND, -4 }
#define CALL(name) { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##name }
#define FIND_KEY(map) \
	{ BPF_LD | BPF_DW | BPF_IMM, FIRST, BPF_PSEUDO_MAP_FD, 0, map }, { 0 }, \
	COPY(SECOND, STACK), COMPUTE(BPF_ADD, SECOND, -4), CALL(map_lookup_elem)
#define SKIP_IF(what, test, value, count) { BPF_JMP | (test) | BPF_K, what, 0, count, value }
#define PASS_UNLESS(what, test, value) SKIP_IF(what, test, value, 2), PASS
#define PASS COMPUTE(BPF_MOV, RESULT, SK_PASS), { BPF_JMP | BPF_EXIT }
/* clang-format on */

static int own_addresses = -1;

static int bpf(enum bpf_cmd command, const union bpf_attr *attributes)
{
	return (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

/* The kernel wants every unused byte to be zero, which an initialiser of a union does not give. */
#define ZEROED(name) \
	union bpf_attr name; \
	memset(&(name), 0, sizeof(name))

static int new_map(enum bpf_map_type type, uint32_t size, uint32_t flags)
{
	ZEROED(map);
	map.map_type = type;
	map.key_size = map.value_size = sizeof(uint32_t);
	map.max_entries = size;
	map.map_flags = flags;
	return bpf(BPF_MAP_CREATE, &map);
}

/* A value of NULL removes the key. */
static bool put(int map, uint32_t key, const int *value)
{
	ZEROED(entry);
	entry.map_fd = (uint32_t)map;
	entry.key = (uintptr_t)&key;
	entry.value = (uintptr_t)value;
	return bpf(value ? BPF_MAP_UPDATE_ELEM : BPF_MAP_DELETE_ELEM, &entry) == 0;
}

static int load_program(int sockets)
{
	const struct bpf_insn code[] = {
		COPY(LOOKUP, FIRST),
		READ(family),
		PASS_UNLESS(SECOND, BPF_JEQ, AF_INET),
		READ(local_ip4),
		SET_KEY,
		COMPUTE(BPF_AND, SECOND, 0xff),
		PASS_UNLESS(SECOND, BPF_JNE, IN_LOOPBACKNET),
		FIND_KEY(own_addresses),
		PASS_UNLESS(RESULT, BPF_JEQ, 0),
		READ(protocol),
		SET_KEY,
		SKIP_IF(SECOND, BPF_JEQ, IPPROTO_TCP, 4),
		READ(local_port),
		PASS_UNLESS(SECOND, BPF_JEQ, DNS_PORT),
		FIND_KEY(sockets),
		PASS_UNLESS(RESULT, BPF_JNE, 0),
		COPY(SOCKET, RESULT),
		COPY(FIRST, LOOKUP),
		COPY(SECOND, SOCKET),
		COMPUTE(BPF_MOV, THIRD, 0),
		CALL(sk_assign),
		COPY(FIRST, SOCKET),
		CALL(sk_release),
		PASS,
	};

	ZEROED(program);
	program.prog_type = BPF_PROG_TYPE_SK_LOOKUP;
	program.expected_attach_type = BPF_SK_LOOKUP;
	program.insns = (uintptr_t)code;
	program.insn_cnt = ARRAY_SIZE(code);
	program.license = (uintptr_t) "";
	return bpf(BPF_PROG_LOAD, &program);
}

/* It stays attached because the descriptor of the link is never closed. */
static bool attach(int program)
{
	AUTO(close) int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

	ZEROED(link);
	link.link_create.prog_fd = (uint32_t)program;
	link.link_create.target_fd = (uint32_t)network;
	link.link_create.attach_type = BPF_SK_LOOKUP;
	return bpf(BPF_LINK_CREATE, &link) >= 0;
}

bool steering_start(int tcp_listener, int dns_socket)
{
	/* A map of sockets empties itself when its descriptor is closed. */
	int sockets = new_map(BPF_MAP_TYPE_SOCKMAP, IPPROTO_UDP + 1, 0);

	if (sockets < 0 || !put(sockets, IPPROTO_TCP, &tcp_listener) ||
	    !put(sockets, IPPROTO_UDP, &dns_socket) ||
	    (own_addresses = new_map(BPF_MAP_TYPE_HASH, OWN_ADDRESS_LIMIT, BPF_F_NO_PREALLOC)) < 0)
		return false;
	steering_list_own_addresses();

	AUTO(close) int program = load_program(sockets);

	return program >= 0 && attach(program);
}

static bool holds(const struct buf *addresses, uint32_t address)
{
	for (size_t at = 0; at < addresses->len; at += sizeof(address))
		if (memcmp(addresses->data + at, &address, sizeof(address)) == 0)
			return true;
	return false;
}

void steering_list_own_addresses(void)
{
	static struct buf listed;
	AUTO(buf_release) struct buf now = { 0 };
	struct ifaddrs *all;
	uint32_t address;

	if (getifaddrs(&all) < 0)
		return;
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET)
			continue;
		address = ((const struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr;
		buf_add(&now, &address, sizeof(address));
		put(own_addresses, address, &(int){ 1 });
	}
	freeifaddrs(all);
	for (size_t at = 0; at < listed.len; at += sizeof(address)) {
		memcpy(&address, listed.data + at, sizeof(address));
		if (!holds(&now, address))
			put(own_addresses, address, NULL);
	}
	buf_swap(&listed, &now);
}
