import { Module } from '@nestjs/common';
import { ProductsModule } from '../products/products.module.js';
import { BidsController } from './bids.controller.js';

@Module({ imports: [ProductsModule], controllers: [BidsController] })
export class BidsModule {}
