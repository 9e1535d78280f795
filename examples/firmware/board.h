/* The little that these firmwares need of the MPS2 board. Replace board.c and board.ld to move to another. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/* Called by the timer's interrupt, once board_start_timer has run. */
void board_tick(void);

void board_start_timer(uint32_t ticks_per_second);
void board_send(uint8_t byte);

/* Sleeps until the UART has a byte. */
uint8_t board_receive(void);

void board_mask_interrupts(int masked);

#endif
