import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { RedisHealthModule } from 'nestjs-redis-patterns/health';
import { HealthController } from './health.controller.js';

@Module({
  imports: [TerminusModule, RedisHealthModule.forRoot()],
  controllers: [HealthController],
})
export class HealthModule {}
