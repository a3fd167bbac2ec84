/* The turns of serve/gateway/records.h. */
#include <pthread.h>

#include "serve/gateway/records.h"

struct turn {
	char *id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static struct strlist taken;

struct turn *turn_take(const char *id)
{
	struct turn *turn = xmalloc(sizeof(*turn));

	turn->id = xstrdup(id);
	pthread_mutex_lock(&lock);
	while (strlist_contains(&taken, id))
		pthread_cond_wait(&ended, &lock);
	strlist_add(&taken, id);
	pthread_mutex_unlock(&lock);
	return turn;
}

void turn_end(struct turn *turn)
{
	if (!turn)
		return;
	pthread_mutex_lock(&lock);
	strlist_remove_text(&taken, turn->id);
	pthread_cond_broadcast(&ended);
	pthread_mutex_unlock(&lock);
	free(turn->id);
	free(turn);
}
