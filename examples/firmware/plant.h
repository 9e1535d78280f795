/* A stand-in for the hardware: three windings behind an inverter, on a rotor that turns at a steady speed. */
#ifndef PLANT_H
#define PLANT_H

#define BUS_VOLTS 24.0f
#define WANTED_TORQUE 0.8f

typedef struct {
    float ia, ib, angle;
} plant;

static inline void plant_advance(plant *motor, const float duty[3]) {
    const float ohms = 0.5f, amps_per_volt_tick = 0.1f;
    float star = (duty[0] + duty[1] + duty[2]) / 3;
    motor->ia += amps_per_volt_tick * (BUS_VOLTS * (duty[0] - star) - ohms * motor->ia);
    motor->ib += amps_per_volt_tick * (BUS_VOLTS * (duty[1] - star) - ohms * motor->ib);
    motor->angle = motor->angle < 3.125f ? motor->angle + 0.03125f : -3.125f;
}

#endif
