#include "serve/http/allowed_users.h"

#include <pthread.h>
#include <pwd.h>

#include "util/peer.h"
#include "util/text.h"

#define MAX_USERS 64

struct users {
	bool anyone;
	uid_t ids[MAX_USERS];
	size_t count;
};

static struct users allowed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool find_id(const char *word, uid_t *id, struct err *err)
{
	struct passwd entry, *found = NULL;
	char texts[16 * KIB];
	uint64_t number;

	if (parse_uint(word, 0, UINT32_MAX - 1, &number)) {
		*id = (uid_t)number;
		return true;
	}
	if (getpwnam_r(word, &entry, texts, sizeof(texts), &found) == 0 && found) {
		*id = found->pw_uid;
		return true;
	}
	err_set(err, ERR_INVALID, "cannot allow '%.64s': this machine has no such user", word);
	return err_hint(err, "give a user's name or id, or '*' for anyone");
}

static bool read_users(const char *const *words, struct users *users, struct err *err)
{
	for (; *words; words++) {
		if (streq(*words, "*"))
			users->anyone = true;
		else if (users->count == MAX_USERS)
			return err_set(err, ERR_INVALID, "at most %d users can be allowed",
				       MAX_USERS);
		else if (!find_id(*words, &users->ids[users->count++], err))
			return false;
	}
	return true;
}

bool allowed_users_check(const char *const *words, struct err *err)
{
	return read_users(words, &(struct users){ 0 }, err);
}

bool allowed_users_set(const char *const *words, struct err *err)
{
	struct users users = { 0 };

	if (!read_users(words, &users, err))
		return false;
	pthread_mutex_lock(&lock);
	allowed = users;
	pthread_mutex_unlock(&lock);
	return true;
}

static bool refuse_unknown(int cause, struct err *err)
{
	if (cause == EMFILE || cause == ENFILE)
		return err_set(err, ERR_BUSY, "the server has run out of file descriptors");
	err_set(err, ERR_FORBIDDEN, "cannot tell which user of this machine is connecting");
	return err_hint(err, "connect from the machine that esq runs on, or have its owner let "
			     "anyone in with --allow-user '*'");
}

bool allowed_users_admit(int socket, struct err *err)
{
	uid_t user;

	pthread_mutex_lock(&lock);
	const struct users users = allowed;
	pthread_mutex_unlock(&lock);

	if (users.anyone)
		return true;
	if (!peer_user(socket, &user))
		return refuse_unknown(errno, err);
	if (peer_is_own(user))
		return true;
	for (size_t i = 0; i < users.count; i++)
		if (users.ids[i] == user)
			return true;
	err_set(err, ERR_FORBIDDEN, "this port belongs to another user of this machine");
	return err_hint(err, "its owner can let you in with --allow-user %u", (unsigned)user);
}
