(function () {
  function priceOfBasket(items) {
    let total = 0;
    for (let i = 0; i < items; i++) total += Math.sqrt(i);
    return total;
  }

  const applyDiscount = (items) => {
    let total = 0;
    for (let i = 0; i < items; i++) total += Math.cbrt(i);
    return total;
  };

  const addTax = function (items) {
    let total = 0;
    for (let i = 0; i < items; i++) total += Math.log1p(i);
    return total;
  };

  for (const step of [priceOfBasket, applyDiscount, addTax, priceOfBasket, applyDiscount, addTax])
    [3e5].forEach((amount) => console.assert(step(amount) > 0));
})();
