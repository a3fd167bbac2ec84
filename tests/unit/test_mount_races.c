/*
 * The file server between a model of the guest's caches and a host that edits the same tree, also
 * in the middle of a request. Orders reach the model late. Once all have, it must hold nothing
 * stale.
 */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "tests/unit/mount_arena.h"
#include "util/os.h"
#include "vm/mounts/changes.h"
#include "vm/mounts/listing.h"

#define NAMES 3
#define FILES_MAX 4096
#define TEXT_MAX 64
#define UNKNOWN UINT64_MAX

static const char *const names[NAMES] = { "a", "b", "c" };

/* What the guest has cached of a node. */
struct cached {
	uint64_t ino, entries[NAMES]; /* 0 for a name that is absent */
	uint32_t mode;
	bool has_mode, has_text;
	char text[TEXT_MAX];
	size_t len;
};

static struct cached cache[FILES_MAX];
static struct buf orders;
static struct fs *fs;
static size_t host_odds; /* 0 while the host is quiet */

static char *random_path(void)
{
	const char *top = random_below(12) ? "rw" : "outside";

	if (random_below(2))
		return xasprintf("%s/%s", top, RANDOM_ITEM(names));
	return xasprintf("%s/%s/%s", top, RANDOM_ITEM(names), RANDOM_ITEM(names));
}

static void write_on_host(const char *path, int flags)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0644);

	(void)!write(fd, &"ABCDEFGH"[random_below(8)], 1);
}

static void edit_on_host(void)
{
	AUTO(free) char *path = random_path();
	AUTO(free) char *other = random_path();

	switch (random_below(10)) {
	case 0:
		write_on_host(path, O_CREAT | O_TRUNC);
		break;
	case 1:
	case 2:
		write_on_host(path, O_CREAT);
		break;
	case 3:
		remove(path);
		break;
	case 4:
		mkdir(path, 0755);
		break;
	case 5:
		os_exchange(path, other);
		break;
	case 6:
		(void)!link(path, other);
		break;
	case 7:
		chmod(path, random_below(2) ? 0700 : 0755);
		break;
	default:
		rename(path, other);
	}
}

/* Stands in for libc's, which the server calls before and after all that it does. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int error = errno;

	while (host_odds && clock_id == CLOCK_REALTIME && !random_below(host_odds))
		edit_on_host();
	errno = error;
	return timespec_get(tp, TIME_UTC) ? 0 : -1;
}

static void forget_entries(struct cached *dir)
{
	for (size_t i = 0; i < NAMES; i++)
		dir->entries[i] = UNKNOWN;
}

/* The kernel also forgets the names below that are not in use, as absent ones never are. */
static void drop_entry(uint64_t *entry)
{
	uint64_t node = *entry;

	*entry = UNKNOWN;
	for (size_t i = 0; i < NAMES && node && node != UNKNOWN; i++) {
		uint64_t below = cache[node].entries[i];

		drop_entry(&cache[node].entries[i]);
		if (below)
			cache[node].entries[i] = below;
	}
}

static void collect_orders(void)
{
	struct files_order order;

	for (; fs->out.len; buf_consume(&fs->out, order.len)) {
		memcpy(&order, fs->out.data, MIN(sizeof(order), fs->out.len));
		if (!order.zero)
			buf_add(&orders, fs->out.data, order.len);
	}
}

static void obey(size_t count)
{
	struct files_order order;

	collect_orders();
	for (; orders.len && count--; buf_consume(&orders, order.len)) {
		memcpy(&order, orders.data, sizeof(order));

		struct cached *node = &cache[order.node];

		if (order.type == FILES_DROP_NAME)
			drop_entry(&node->entries[orders.data[sizeof(order)] - 'a']);
		if (order.type >= FILES_DROP_ATTRIBUTES && order.type <= FILES_DROP_LISTING)
			node->has_mode = false;
		if (order.type == FILES_DROP_CONTENT)
			node->has_text = false;
		if (order.token)
			fs->acknowledged[FILES_LANE_CACHE] = order.token;
	}
}

static struct arena_reply ask(uint32_t opcode, uint64_t node, const void *in, size_t size,
			      const char *const *texts)
{
	AUTO(buf_release) struct buf body = { 0 };

	/* No lookup is then held for a listing. */
	if (node_by_id(fs, node))
		node_by_id(fs, node)->lone_lookups = LISTED;
	collect_orders();
	if (size)
		buf_add(&body, in, size);
	for (; texts && *texts; texts++)
		buf_add(&body, *texts, strlen(*texts) + (opcode != OP_WRITE));
	return arena_ask(fs, opcode, node, &body);
}

/* As the kernel does, it refuses a file of another type than it has asked for. */
static void take_entry(uint64_t dir, size_t name, struct arena_reply reply, uint32_t type)
{
	struct entry_out entry;

	if (reply.error)
		return;
	memcpy(&entry, reply.data, sizeof(entry));
	assert_true(entry.node < FILES_MAX);
	if (type && (entry.attr.mode & S_IFMT) != type)
		return;

	struct cached *node = &cache[entry.node];

	cache[dir].entries[name] = entry.node;
	node->ino = entry.attr.ino;
	node->mode = entry.attr.mode;
	node->has_mode = true;
}

static uint64_t resolve(uint64_t dir, size_t name)
{
	if (cache[dir].entries[name] == UNKNOWN)
		take_entry(dir, name, ask(OP_LOOKUP, dir, NULL, 0, STRINGS(names[name])), 0);
	return cache[dir].entries[name];
}

struct spot {
	uint64_t dir, node;
	size_t name;
};

static struct spot random_spot(void)
{
	struct spot spot = { .node = fs->shares[0]->root->id };

	for (size_t left = 1 + random_below(2); left; left--) {
		spot = (struct spot){ .dir = spot.node, .name = random_below(NAMES) };
		spot.node = resolve(spot.dir, spot.name);
		if (spot.node == UNKNOWN || !spot.node || !S_ISDIR(cache[spot.node].mode))
			break;
	}
	return spot;
}

static void read_in_guest(uint64_t node)
{
	const struct io_in in = { .size = TEXT_MAX };

	if (cache[node].has_text)
		return;

	struct arena_reply reply = ask(OP_READ, node, &in, sizeof(in), NULL);

	if (reply.error)
		return;
	cache[node].has_text = true;
	cache[node].len = reply.len;
	memcpy(cache[node].text, reply.data, reply.len);
}

static void write_in_guest(uint64_t node)
{
	struct cached *file = &cache[node];
	const struct io_in in = { .offset = file->has_text ? MIN(file->len, random_below(3)) : 0,
				  .size = 1 };
	const char text[2] = { (char)('i' + random_below(8)) };

	if (ask(OP_WRITE, node, &in, sizeof(in), STRINGS(text)).error)
		return;
	file->text[in.offset] = *text;
	file->len = MAX(file->len, in.offset + 1);
}

static void set_in_guest(uint64_t node, uint32_t what)
{
	const struct setattr_in in = { what, .mode = random_below(2) ? 0711 : 0744 };
	struct arena_reply reply = ask(OP_SETATTR, node, &in, sizeof(in), NULL);
	struct attr_out out;

	if (reply.error)
		return;
	memcpy(&out, reply.data, sizeof(out));

	/* The kernel believes this reply, whatever has overtaken it. */
	obey(random_below(4));
	cache[node].mode = out.attr.mode;
	cache[node].has_mode = true;
	if (what == SET_SIZE) {
		cache[node].has_text = !out.attr.size;
		cache[node].len = 0;
	}
}

static void move_in_guest(struct spot from, struct spot to)
{
	bool swaps = to.node && random_below(2);
	const struct rename_in in = { to.dir, swaps ? GUEST_RENAME_EXCHANGE : 0 };

	if (from.node == to.node ||
	    ask(OP_RENAME2, from.dir, &in, sizeof(in), STRINGS(names[from.name], names[to.name]))
		    .error)
		return;
	cache[to.dir].entries[to.name] = from.node;
	cache[from.dir].entries[from.name] = swaps ? to.node : UNKNOWN;
}

static void make_in_guest(struct spot at, uint64_t linked)
{
	const char *const *name = STRINGS(names[at.name]);
	const struct create_in create = { .mode = 0644 };
	const struct mkdir_in mkdir = { 0755 };

	if (linked && S_ISREG(cache[linked].mode) && !random_below(3))
		take_entry(at.dir, at.name, ask(OP_LINK, at.dir, &linked, sizeof(linked), name),
			   S_IFREG);
	else if (random_below(3))
		take_entry(at.dir, at.name, ask(OP_CREATE, at.dir, &create, sizeof(create), name),
			   S_IFREG);
	else
		take_entry(at.dir, at.name, ask(OP_MKDIR, at.dir, &mkdir, sizeof(mkdir), name),
			   S_IFDIR);
}

static void act_in_guest(void)
{
	struct spot at = random_spot(), other = random_spot();
	size_t choice = random_below(8);

	if (at.node == UNKNOWN || other.node == UNKNOWN)
		return;

	bool is_dir = S_ISDIR(cache[at.node].mode);

	if (!at.node)
		make_in_guest(at, other.node);
	else if (choice < 2)
		move_in_guest(at, other);
	else if (choice == 2 &&
		 !ask(is_dir ? OP_RMDIR : OP_UNLINK, at.dir, NULL, 0, STRINGS(names[at.name]))
			  .error)
		cache[at.dir].entries[at.name] = 0;
	else if (choice == 3)
		set_in_guest(at.node, is_dir || random_below(2) ? SET_MODE : SET_SIZE);
	else if (!is_dir && choice < 6)
		write_in_guest(at.node);
	else if (!is_dir)
		read_in_guest(at.node);
}

static void compare(uint64_t dir, const char *dir_path)
{
	for (size_t i = 0; i < NAMES; i++) {
		AUTO(free) char *path = path_join(dir_path, names[i]);
		AUTO(buf_release) struct buf text = { 0 };
		uint64_t id = resolve(dir, i);
		struct stat st;

		assert_true(id != UNKNOWN);

		const struct cached *node = &cache[id];

		if (lstat(path, &st) < 0 ? id : !id || node->ino != st.st_ino)
			fail_msg("the guest takes %s for another file", path);
		if (!id)
			continue;
		if (node->has_mode && node->mode != st.st_mode)
			fail_msg("the guest has an old mode of %s", path);
		if (S_ISDIR(st.st_mode)) {
			compare(id, path);
			continue;
		}
		read_in_guest(id);
		assert_true(node->has_text);
		assert_true(read_file(path, TEXT_MAX, &text, &(struct err){ 0 }));
		if (node->len != text.len || memcmp(node->text, buf_str(&text), text.len) != 0)
			fail_msg("the guest has old content of %s", path);
	}
}

static void restore_server(void)
{
	AUTO(buf_release) struct buf saved = { 0 };
	AUTO(fs_free) struct fs *earlier = fs;

	fs_save(earlier, &saved);
	for (size_t left = random_below(5); left; left--)
		edit_on_host();
	fs = fs_new();
	assert_true(arena_load(fs, &saved, earlier, &(struct err){ 0 }));
}

static void race_in_new_tree(bool watches)
{
	assert_true(mkdir("rw", 0755) == 0 && mkdir("outside", 0755) == 0);
	fs = fs_new();
	assert_non_null(arena_share(fs, "rw", false));
	if (!watches) {
		fs->limits.watches = 0;
		unwatch(fs, fs->shares[0]->root);
		watch_dir(fs, fs->shares[0]->root, -1);
	}
	memset(cache, 0, sizeof(cache));
	for (size_t i = 0; i < FILES_MAX; i++)
		forget_entries(&cache[i]);
	for (int round = 0; round < 60; round++) {
		host_odds = (size_t)4 << random_below(4);
		for (size_t left = 1 + random_below(8); left; left--) {
			act_in_guest();
			obey(random_below(3));
		}
		host_odds = 0;
		fs_catch_up(fs);
		obey(SIZE_MAX);
		if (watches && !random_below(30)) {
			restore_server();
			obey(SIZE_MAX);
		}
		compare(fs->shares[0]->root->id, "rw");
	}
	fs_free(fs);
	buf_release(&orders);
	assert_true(remove_tree("rw", &(struct err){ 0 }) &&
		    remove_tree("outside", &(struct err){ 0 }));
}

TEST(the_guest_ends_up_with_the_hosts_tree)
{
	for (int tree = 0; tree < 30; tree++)
		race_in_new_tree(true);
}

TEST(so_it_does_where_directories_are_polled)
{
	for (int tree = 0; tree < 15; tree++)
		race_in_new_tree(false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(the_guest_ends_up_with_the_hosts_tree),
		test_in_temp_dir(so_it_does_where_directories_are_polled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
