#include "vm/mounts/locks.h"

#include <fcntl.h>

#include "util/clock.h"
#include "util/text.h"
#include "vm/mounts/request.h"

#define CLAIM_INTERVAL_MS 200
#define NO_BYTE UINT64_MAX

/* From SQLite's file format. The bytes that it locks in a database never hold data. */
#define SQLITE_MAGIC "SQLite format 3"
#define SQLITE_READ_VERSION_AT 19
#define SQLITE_VERSION_WAL 2
#define SQLITE_PENDING_BYTE 0x40000000
#define SQLITE_SHARED_BYTE (SQLITE_PENDING_BYTE + 2)
#define SQLITE_SHM_USERS_BYTE 128
#define LMDB_USERS_BYTE 0

static void record(struct fs *fs, struct locked_file *file, const struct files_lock *lock)
{
	fs->lock_count -= file->ranges.count;
	ranges_set(&file->ranges, lock);
	fs->lock_count += file->ranges.count;
}

/* A descriptor for writing keeps the host from running the file, and only ranges always need one.
 */
static int open_on_host(struct fs *fs, struct locked_file *file, uint32_t type)
{
	struct node *node = file->node;
	mode_t mode = node->stamp.mode & (S_IWUSR | S_IXUSR);
	bool writes = file->kind == FILES_LOCK_RANGE ? mode & S_IWUSR || type == FILES_LOCK_WRITE
						     : mode == S_IWUSR;

	if (file->fd >= 0)
		return 0;

	int error = writes && !file_open(fs, node, true) ? 0 : file_open(fs, node, false);

	if (error)
		return error;
	file->fd = fcntl(node->fd, F_DUPFD_CLOEXEC, 0);
	file->fd_writes = node->fd_writes;
	return file->fd < 0 ? ENOLCK : 0;
}

/*
 * Some programs share memory by mapping a file, which cannot work between two kernels. Each of them
 * keeps a read lock on one byte, and we take that for writing, so that one side has the file alone.
 */
static uint64_t byte_of_mapped_file(const struct locked_file *file)
{
	const struct name *name = LIST_FIRST(&file->node->names);

	if (file->kind != FILES_LOCK_RANGE || !name)
		return NO_BYTE;
	if (has_suffix(name->text, "-shm"))
		return SQLITE_SHM_USERS_BYTE;
	return streq(name->text, "lock.mdb") ? LMDB_USERS_BYTE : NO_BYTE;
}

/* The same, but also for a database in WAL mode itself: SQLite then says that it is locked. */
static uint64_t sole_byte(const struct locked_file *file)
{
	char header[SQLITE_READ_VERSION_AT + 1];

	if (file->kind == FILES_LOCK_RANGE &&
	    pread(file->fd, header, sizeof(header), 0) == sizeof(header) &&
	    memcmp(header, SQLITE_MAGIC, sizeof(SQLITE_MAGIC)) == 0 &&
	    header[SQLITE_READ_VERSION_AT] == SQLITE_VERSION_WAL)
		return SQLITE_SHARED_BYTE;
	return byte_of_mapped_file(file);
}

static int take_on_host(const struct locked_file *file, const struct files_lock *lock)
{
	if (lock->type == FILES_LOCK_WRITE || !file->fd_writes)
		return locked_file_set(file, lock->type, lock->start, lock->end);

	uint64_t sole = sole_byte(file);
	int error = 0;

	/* The file may have become a shared one just before we had the lock. */
	if (!range_covers(lock, sole)) {
		error = locked_file_set(file, lock->type, lock->start, lock->end);
		sole = sole_byte(file);
		if (error || !range_covers(lock, sole))
			return error;
	}
	error = locked_file_set(file, FILES_LOCK_WRITE, sole, sole);
	if (!error && lock->start < sole)
		error = locked_file_set(file, lock->type, lock->start, sole - 1);
	if (!error && lock->end > sole)
		error = locked_file_set(file, lock->type, sole + 1, lock->end);
	return error;
}

/* Gives back the parts of a range in which the guest holds nothing. */
static void trim_on_host(const struct locked_file *file, const struct files_lock *range)
{
	for (struct files_lock gap = *range;
	     file->fd >= 0 && ranges_next_gap(&file->ranges, &gap, range->end);
	     gap.start = gap.end + 1)
		locked_file_set(file, FILES_LOCK_NONE, gap.start, gap.end);
}

static bool is_unchanged(const struct locked_file *file)
{
	struct host_stat st;

	return host_stat(file->fd, "", &st) && st.size == file->saved.size &&
	       timespec_ns(st.mtime) == file->saved.mtime &&
	       timespec_ns(st.ctime) == file->saved.ctime;
}

static void claim(struct fs *fs, struct locked_file *file)
{
	int error = open_on_host(fs, file, FILES_LOCK_READ);

	for (size_t i = 0; i < file->ranges.count && !error; i++)
		error = take_on_host(file, &file->ranges.items[i]);
	if (file->fd < 0 || !is_unchanged(file) || (error && error != EAGAIN)) {
		file->state = LOCKS_LOST;
		locked_file_close(fs, file);
	} else if (error) {
		locked_file_set(file, FILES_LOCK_NONE, 0, FILES_LOCK_END);
		fs->claim_at = now_ms() + CLAIM_INTERVAL_MS;
	} else {
		file->state = LOCKS_HELD;
	}
}

void locks_claim(struct fs *fs)
{
	if (!fs->may_fence)
		return;
	fs->may_fence = false;
	fs->claim_at = NO_DEADLINE;
	for (struct locked_file *file = LIST_FIRST(&fs->locked_files); file;
	     file = LIST_NEXT(file, all)) {
		if (file->state == LOCKS_UNCLAIMED)
			claim(fs, file);
		fs->may_fence |= file->state != LOCKS_HELD;
	}
}

bool locks_fence(struct fs *fs, const struct node *node, uint32_t pid)
{
	for (struct locked_file *file = fs->may_fence ? LIST_FIRST(&fs->locked_files) : NULL; file;
	     file = LIST_NEXT(file, all)) {
		bool concerned = file->node == node;

		if (file->state == LOCKS_HELD)
			continue;
		for (size_t i = 0; i < file->ranges.count && pid; i++)
			concerned |= file->ranges.items[i].pid == pid ||
				     file->ranges.items[i].thread == pid;
		if (concerned && file->state == LOCKS_UNCLAIMED)
			claim(fs, file);
		if (concerned && file->state != LOCKS_HELD)
			return true;
	}
	return false;
}

static bool is_valid(const struct node *node, const struct files_lock *lock)
{
	bool is_whole = !lock->start && lock->end == FILES_LOCK_END;

	return S_ISREG(node->identity.type) && lock->type <= FILES_LOCK_NONE &&
	       lock->start <= lock->end && lock->end <= FILES_LOCK_END &&
	       (lock->kind == FILES_LOCK_RANGE || (lock->kind == FILES_LOCK_FLOCK && is_whole));
}

bool locks_restore(struct fs *fs, struct node *node, const struct files_lock *lock, bool lost)
{
	if (!is_valid(node, lock) || lock->type == FILES_LOCK_NONE)
		return false;

	/* This process may have fewer descriptors than the one that saved the state. */
	size_t limit = fs->limits.locked_files;

	fs->limits.locked_files = SIZE_MAX;

	struct locked_file *file = locked_file_get(fs, node, lock->kind);

	fs->limits.locked_files = limit;
	record(fs, file, lock);
	if (node->share->spec.read_only)
		return true;
	file->state = lost ? LOCKS_LOST : LOCKS_UNCLAIMED;
	file->saved = node->stamp;
	fs->may_fence = true;
	fs->claim_at = now_ms();
	return true;
}

/* What the last holder wrote must be seen, in this file and in any that the lock stands for. */
static void catch_up_with_last_holder(struct fs *fs, const struct locked_file *file,
				      const struct files_lock *lock)
{
	uint64_t sole = byte_of_mapped_file(file);
	struct host_stat st;

	if (sole != NO_BYTE && !range_covers(lock, sole))
		return;
	fs_read_changes(fs);
	sweep_unwatched(fs);
	if (host_stat(file->fd, "", &st)) {
		bool locks_data =
			lock->start < st.size && lock->start / KIB != SQLITE_PENDING_BYTE / KIB;

		/* Nothing tells of a write through a mapping, or for sure of one through a link. */
		if (locks_data || st.nlink > 1)
			drop_cached(fs, file->node);
		notice_stat(fs, file->node, &st);
	}
	refresh_grown(fs);
	fs_ask_to_confirm(fs);
}

static void give_up(struct fs *fs, struct locked_file *file, struct files_lock lock)
{
	lock.type = FILES_LOCK_NONE;
	record(fs, file, &lock);
	trim_on_host(file, &lock);
}

static int take(struct fs *fs, struct locked_file *file, const struct files_lock *lock,
		struct files_lock_reply *reply)
{
	const struct files_lock *blocker = ranges_blocker(&file->ranges, lock);
	bool crosses = !file->node->share->spec.read_only;
	int error = blocker ? EAGAIN : 0;

	if (blocker)
		reply->blocker = *blocker;
	if (!error && crosses)
		error = open_on_host(fs, file, lock->type);
	if (!error && crosses)
		error = take_on_host(file, lock);
	if (!error) {
		record(fs, file, lock);
		if (crosses)
			catch_up_with_last_holder(fs, file, lock);
		if (crosses && fs_awaits(fs, FILES_LANE_CACHE))
			reply->token = fs->awaited[FILES_LANE_CACHE];
		return 0;
	}

	/* flock lets go of the old lock even if it cannot have the new one. */
	if (lock->kind == FILES_LOCK_FLOCK)
		give_up(fs, file, *lock);
	else if (!blocker)
		trim_on_host(file, lock);
	if (error == EAGAIN && !blocker)
		reply->blocker.type = FILES_LOCK_WRITE;
	return error == EAGAIN ? 0 : error;
}

static int test(struct fs *fs, struct locked_file *file, const struct files_lock *lock,
		struct files_lock_reply *reply)
{
	const struct files_lock *blocker = ranges_blocker(&file->ranges, lock);

	if (blocker)
		reply->blocker = *blocker;
	if (blocker || file->node->share->spec.read_only)
		return 0;

	int error = open_on_host(fs, file, FILES_LOCK_READ);

	if (!error)
		host_test_lock(file->fd, lock, &reply->blocker);
	return error;
}

/* Letting go must succeed, unless it cuts a lock in two. */
static bool may_add_locks(const struct locked_file *file, const struct files_lock *lock)
{
	for (size_t i = 0; i < file->ranges.count; i++) {
		const struct files_lock *held = &file->ranges.items[i];

		if (held->owner == lock->owner && held->start < lock->start &&
		    held->end > lock->end)
			return true;
	}
	return lock->type != FILES_LOCK_NONE;
}

int serve_lock(struct request *request)
{
	struct fs *fs = request->fs;
	const struct files_lock *lock = &request->in.lock;
	struct files_lock_reply reply = { .blocker.type = FILES_LOCK_NONE };
	bool only_tests = request->header.opcode == OP_GETLK;
	bool lets_go = lock->type == FILES_LOCK_NONE;
	int error = 0;

	if (!is_valid(request->node, lock) || (only_tests && lets_go))
		return EINVAL;
	if (!lets_go && locks_fence(fs, request->node, lock->pid))
		return EIO;

	struct locked_file *file = lets_go ? locked_file_find(fs, request->node, lock->kind)
					   : locked_file_get(fs, request->node, lock->kind);

	if (!file)
		error = lets_go ? 0 : ENOLCK;
	else if (only_tests)
		error = test(fs, file, lock, &reply);
	else if (fs->lock_count >= FS_LOCKS_MAX && may_add_locks(file, lock))
		error = ENOLCK;
	else if (lets_go)
		give_up(fs, file, *lock);
	else
		error = take(fs, file, lock, &reply);
	reply.holds_any = file && ranges_have_owner(&file->ranges, lock->owner);
	if (file && !file->ranges.count)
		locked_file_free(fs, file);
	buf_add(request->reply, &reply, sizeof(reply));
	return error;
}
